// What a robot's console and the site's page share: the tabs, and the warning that the page is out of date.

import { age, byId, onClick } from "./parts.js";

const STALE_AFTER_MS = 7000;

/** `problem` is why the last request failed, if it did. */
export const contact = { heardMs: Date.now(), problem: "" };

export function showStaleness() {
  const isStale = Boolean(contact.problem) || Date.now() - contact.heardMs > STALE_AFTER_MS;
  document.body.classList.toggle("stale", isStale);
  if (isStale) byId("lost").querySelector("span").textContent = `Last updated ${age(contact.heardMs)}. ${contact.problem}`;
}

/** Runs a request, and notes how it went. */
export async function keepContact(request) {
  try {
    await request();
    Object.assign(contact, { heardMs: Date.now(), problem: "" });
  } catch (error) {
    contact.problem = error.message;
  }
  showStaleness();
}

export function showTab(name) {
  document.body.dataset.tab = name;
  for (const button of document.querySelectorAll("nav button")) button.setAttribute("aria-pressed", button.dataset.tab === name);
  scrollTo(0, 0);
}

document.addEventListener("visibilitychange", showStaleness);
onClick("nav button", (button) => showTab(button.dataset.tab));
setInterval(showStaleness, 1000);
