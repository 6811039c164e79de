// Keeps the page up to date, and holds what is the user's: the filters, the listed findings and the selection.

import { clearFailures, hooks } from "./commands.js";
import { closeDetail, refreshDetail } from "./detail.js";
import { contact, keepContact, showTab } from "./frame.js";
import { dropLive } from "./live.js";
import { apply, byId, every, fetchParts, onClick } from "./parts.js";

const MOST_ZOOM = 16;
const filters = byId("filters"), selection = byId("selection");
let memory = "", passes = 0, zoom = 1;
let turn = 0, pending = {}; // only the latest request's answer counts, and it carries what earlier ones asked

const checkboxes = (state = "") => [...byId("findings").querySelectorAll(`input${state}`)];

async function refreshState() {
  const wasAway = contact.problem || "away" in byId("headline").dataset;
  await keepContact(async () => apply(await fetchParts("/state")));
  const headline = byId("headline").dataset;
  if (wasAway && !contact.problem && !("away" in headline)) clearFailures();
  if (headline.memory && headline.memory !== memory) {
    if (memory) leaveMemory();
    memory = headline.memory;
    await refreshBoard();
  }
}

/** Another memory gives the same ids to other things. */
function leaveMemory() {
  closeDetail();
  dropLive();
  select(false);
  filters.place.value = filters.when.value = "";
}

/** `anew` lets the list be rearranged, and `more` lengthens it. */
async function refreshBoard(wishes = {}) {
  const list = byId("findings"), mine = ++turn, { anew, more = false } = Object.assign(pending, wishes);
  const shown = anew ? [] : [...list.querySelectorAll("[data-id]")].map((row) => row.dataset.id);
  const query = { ...Object.fromEntries(new FormData(filters)), shown, more, passes, memory: list.dataset.memory ?? "" };
  const parts = await fetchParts(`/board?${new URLSearchParams(query)}`);
  if (mine !== turn) return;
  pending = {};
  apply(parts);
  showSelection();
}

function showSelection() {
  const finding = checkboxes(":checked").map((each) => each.value);
  if (finding.length) selection.hidden = false;
  byId("selected").textContent = `${finding.length} selected`;
  selection.querySelector("fieldset").disabled = !finding.length;
  Object.assign(selection.dataset, { arguments: JSON.stringify({ finding }), memory: byId("findings").dataset.memory });
}

function select(all) {
  for (const each of checkboxes()) each.checked = all;
  selection.hidden = !all;
  byId("selection-outcome").replaceChildren();
  showSelection();
}

function zoomMap(factor) {
  const frame = byId("map-window"), before = zoom;
  const [x, y] = [frame.scrollLeft + frame.clientWidth / 2, frame.scrollTop + frame.clientHeight / 2];
  zoom = Math.min(Math.max(zoom * factor, 1), MOST_ZOOM);
  frame.style.setProperty("--zoom", zoom);
  frame.scrollTo((x * zoom) / before - frame.clientWidth / 2, (y * zoom) / before - frame.clientHeight / 2);
}

function retryPictures() {
  for (const image of document.querySelectorAll("img[data-broken]")) image.src = image.getAttribute("src");
}

hooks.after = async (group) => {
  // The bar stays where it is, so that a second tap does not fall through to the list.
  if (group === selection) for (const each of checkboxes()) each.checked = false;
  else byId("selection-outcome").replaceChildren();
  showSelection();
  const [output] = await Promise.all([refreshDetail(group), refreshState(), refreshBoard()]);
  return output;
};

filters.addEventListener("change", () => refreshBoard({ anew: true }));
document.addEventListener("change", showSelection);
for (const name of ["error", "load"]) {
  document.addEventListener(name, ({ target }) => target.matches?.("img") && target.toggleAttribute("data-broken", name === "error"), true);
}
onClick("[data-list]", (button) => refreshBoard({ [button.dataset.list]: true }));
onClick("[data-select]", (button) => select(button.dataset.select === "all"));
onClick("[data-zoom]", (button) => zoomMap(+button.dataset.zoom));
onClick("[data-passes]", (button) => {
  passes = +button.dataset.passes;
  refreshBoard();
});
onClick("[data-filter-place]", (button) => {
  filters.place.value = button.dataset.filterPlace;
  closeDetail();
  showTab("findings");
  refreshBoard({ anew: true });
});

every(1000, refreshState);
every(2000, async () => {
  retryPictures();
  await refreshBoard();
});
