const problem = document.getElementById("problem");
const live = document.getElementById("live");
const shown = new Map();
let refusal = "";

async function ask(url, options) {
  const response = await fetch(url, { signal: AbortSignal.timeout(8000), ...options });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function complain(text) {
  problem.textContent = text;
  problem.hidden = !text;
}

// A section is replaced only when it changed, so that pictures do not flicker and taps are not lost.
async function refresh() {
  try {
    const fresh = new DOMParser().parseFromString(await (await ask("/state")).text(), "text/html");
    for (const section of fresh.querySelectorAll("section")) {
      if (shown.get(section.id) === section.innerHTML) continue;
      shown.set(section.id, section.innerHTML);
      document.getElementById(section.id).replaceChildren(...section.childNodes);
    }
    document.body.classList.remove("stale");
    complain(refusal);
  } catch (error) {
    document.body.classList.add("stale");
    complain(`Not watching: what is below is out of date. ${error.message}`);
  }
}

async function refreshLive() {
  if (!document.querySelector("[data-live]") || document.body.classList.contains("stale")) {
    live.hidden = true;
    return;
  }
  live.src = `/live.jpg?${Date.now()}`;
  live.hidden = await live.decode().then(() => false, () => true);
}

async function every(pauseMs, step) {
  for (;;) {
    if (!document.hidden) await step();
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset.post) return;
  const request = { method: "POST", headers: { "X-Requested-With": "review" } };
  refusal = await ask(target.dataset.post, request).then(() => "", (error) => error.message);
  await refresh();
});

every(1000, refresh);
every(250, refreshLive);
