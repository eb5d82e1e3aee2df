// Conveniences only: every page works without this script. It builds no HTML, and only moves in what the server sent.

const POLL_MS = 1500;
/** A page that is slow to make is asked for less often, so that watching takes a small share of the server's time. */
const REST_FACTOR = 10;
const PAGE_ROWS = 50;
const FOCUSABLE = "a, button";

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {string} url */
async function load(url) {
  const response = await fetch(url);
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/**
 * Puts the fresh version of a region in its place, and keeps the keyboard on the same control.
 * @param {Element} region
 * @param {Document} page
 */
function refresh(region, page) {
  const fresh = page.getElementById(region.id);
  if (!fresh || fresh.isEqualNode(region)) return;
  /** @param {Element} control */
  const target = (control) => control.getAttribute("href") ?? control.closest("form")?.action;
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  region.replaceWith(fresh);
  const same = focused && [...fresh.querySelectorAll(FOCUSABLE)].find((control) => target(control) === target(focused));
  if (same instanceof HTMLElement) same.focus({ preventScroll: true });
}

/** @param {HTMLElement} toggle */
async function stayLive(toggle) {
  const isOn = () => toggle.getAttribute("aria-pressed") === "true";
  // Replacing what is being selected or clicked would lose the selection or the click.
  const isInUse = () => getSelection()?.type === "Range" || document.querySelector("main :active") !== null;
  toggle.addEventListener("click", () => {
    toggle.setAttribute("aria-pressed", String(!isOn()));
    toggle.textContent = isOn() ? "Live" : "Frozen";
  });
  let rest = POLL_MS / 3;
  while (document.querySelector("[data-live]")) {
    toggle.hidden = false;
    await sleep(rest);
    if (document.hidden || !isOn()) continue;
    const started = performance.now();
    const page = await load(location.href).catch(() => null);
    rest = Math.min(Math.max(POLL_MS, (performance.now() - started) * REST_FACTOR), 30_000);
    if (!isOn()) continue;
    toggle.textContent = page ? "Live" : "Offline";
    toggle.classList.toggle("bad", !page);
    if (!page || isInUse()) continue;
    for (const region of document.querySelectorAll("[data-live], [data-follows]")) refresh(region, page);
  }
  toggle.hidden = true;
}

/** The server searches bodies a few thousand at a time. This asks on until there is a page of results. */
async function finishSearch() {
  const rows = document.querySelector("#events tbody");
  while (rows && rows.children.length < PAGE_ROWS) {
    const [link, end] = [document.querySelector("a[data-unfinished]"), document.getElementById("end")];
    if (!(link instanceof HTMLAnchorElement) || !end) return;
    const page = await load(link.href);
    rows.append(...page.querySelectorAll("#events tbody tr"));
    if (rows.children.length > 0) page.querySelector("#end .empty")?.remove();
    refresh(end, page);
  }
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const focused = document.activeElement;
  if (event.ctrlKey || event.metaKey || event.altKey || focused?.matches("input, select")) return;
  if (event.key === "/") {
    event.preventDefault();
    const search = document.querySelector("input[name=grep]");
    if (search instanceof HTMLElement) search.focus();
    else location.assign("/events#grep");
  } else if (event.key === "j" || event.key === "k") {
    const rows = [...document.querySelectorAll("a.row")];
    const next = rows[rows.findIndex((row) => row === focused) + (event.key === "j" ? 1 : -1)];
    if (next instanceof HTMLElement) next.focus();
  }
}

/** Drops empty fields and the last change's notice from the address, so that it is fit to share and to reload. */
function tidyAddress() {
  const url = new URL(location.href);
  const kept = [...url.searchParams].filter(([name, value]) => name === "dead" || (value && !/^(replayed|discarded)$/.test(name)));
  url.search = new URLSearchParams(kept).toString();
  history.replaceState(null, "", url);
}

tidyAddress();
addEventListener("keydown", onKey);
addEventListener("submit", (event) => {
  if (!(event.target instanceof HTMLFormElement) || !event.target.matches(".confirm")) return;
  if (event.target.hasAttribute("aria-busy")) event.preventDefault();
  event.target.setAttribute("aria-busy", "true");
});
const toggle = document.getElementById("live");
if (toggle) void stayLive(toggle);
// If the server goes away, the link stays to be followed by hand.
finishSearch().catch(() => {});
