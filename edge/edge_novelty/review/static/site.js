// Keeps the whole site's page up to date. As in a robot's console, a listed finding keeps its position.

import { clearFailures, hooks } from "./commands.js";
import { keepContact, showTab } from "./frame.js";
import { apply, byId, every, fetchParts, onClick } from "./parts.js";

const MARKED_MS = 900;
let turn = 0, pending = {}; // only the latest request's answer counts, and it carries what earlier ones asked

function refresh(wishes = {}) {
  const mine = ++turn, { anew, more = false } = Object.assign(pending, wishes);
  const shown = anew ? [] : [...document.querySelectorAll("[data-id]")].map((row) => row.dataset.id);
  const query = { ...Object.fromEntries(new FormData(byId("filters"))), shown, more, memory: document.body.dataset.memory };
  return keepContact(async () => {
    const parts = await fetchParts(`/state?${new URLSearchParams(query)}`);
    if (mine !== turn) return;
    pending = {};
    apply(parts);
  });
}

hooks.after = () => refresh();
byId("filters").addEventListener("change", () => refresh({ anew: true }));
onClick("[data-list]", (button) => refresh({ [button.dataset.list]: true }));
onClick(".outcome.failed", clearFailures);
onClick("#map [data-finding]", (pin) => {
  const card = byId(`thing-${pin.dataset.finding}`);
  if (!card) return;
  showTab("findings");
  card.scrollIntoView({ block: "center" });
  card.animate({ boxShadow: ["0 0 0 4px var(--accent)", "none"] }, MARKED_MS);
});
every(1500, refresh);
