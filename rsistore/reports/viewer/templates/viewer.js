// Keys, the theme, labels without a reload, and following the store. Every page can be read without it.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const notice = (text) => { document.getElementById("notice").textContent = text; };
const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

// The theme is set before the page is drawn.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

function switchTheme() {
  const { dataset } = document.documentElement;
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (dataset.theme || usual) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", (dataset.theme = next === usual ? "" : next));
}

function showLocalTimes(within) {
  const format = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
  for (const time of all("time", within)) time.textContent = format.format(new Date(time.dateTime));
}

// Marks the words that were searched for, and unfolds the turns that hold them.
function showMatches() {
  const wanted = new URLSearchParams(location.search).get("search")?.trim();
  if (!wanted) return;
  const pattern = new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "giu");
  const found = new Highlight();
  for (const box of all("main pre, #rows td")) {
    const texts = document.createTreeWalker(box, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); ) {
      for (const { index, 0: match } of text.data.matchAll(pattern)) {
        const range = new Range();
        range.setStart(text, index);
        range.setEnd(text, index + match.length);
        found.add(range);
        box.closest("details")?.setAttribute("open", "");
      }
    }
  }
  CSS.highlights.set("search", found);
}

// A long text opens at its first match, or else at its first difference from the other trial's.
function scrollLongTexts() {
  const matches = [...(CSS.highlights.get("search") ?? [])];
  for (const box of all(".long")) {
    const match = matches.find((range) => box.contains(range.startContainer));
    const first = match ?? box.querySelector("mark");
    if (first) box.scrollTop = first.getBoundingClientRect().top - box.getBoundingClientRect().top - 60;
  }
}

// Following the store

const served = new Map(); // each live part's HTML as it last came, by its id

function remember(within) {
  served.clear();
  for (const part of all("[data-live]", within)) served.set(part.id, part.outerHTML);
}

function isInUse(part) {
  const selection = getSelection();
  const isTyping = part.contains(document.activeElement) && document.activeElement.matches("input");
  return isTyping || (!selection.isCollapsed && part.contains(selection.anchorNode));
}

function replace(part, fresh) {
  const focused = part.contains(document.activeElement) && document.activeElement;
  showLocalTimes(fresh);
  part.replaceWith(fresh);
  showMatches();
  const isSame = (one) => (focused.id ? one.id === focused.id : one.href && one.href === focused.href);
  if (focused) all("a, button", fresh).find(isSame)?.focus({ preventScroll: true });
}

// Returns false if a part was left as it is, because the reader is typing or selecting in it.
function update(page) {
  const parts = all("[data-live]", page);
  document.title = page.title;
  if (parts.map((part) => part.id).join() !== [...served.keys()].join()) {
    remember(page);
    replace(document.querySelector("main"), page.querySelector("main"));
    return true;
  }
  const changed = parts.filter((fresh) => fresh.outerHTML !== served.get(fresh.id));
  const free = changed.filter((fresh) => !isInUse(document.getElementById(fresh.id)));
  for (const fresh of free) {
    served.set(fresh.id, fresh.outerHTML);
    replace(document.getElementById(fresh.id), fresh);
  }
  return free.length === changed.length;
}

async function refresh() {
  const headers = { "If-None-Match": document.body.dataset.version };
  // A task's page keeps to the repeat that it shows, while further ones come in.
  const address = document.querySelector("[data-address]")?.dataset.address ?? location.href;
  const response = await fetch(address, { headers, cache: "no-store" });
  if (response.status === 403) throw new Error("another viewer has this port now");
  if (response.status === 200 && update(await parsed(response))) {
    document.body.dataset.version = response.headers.get("ETag");
  }
}

// Requests go one after another, so that an older page never replaces a newer one.
let queue = Promise.resolve();
const inTurn = (job) => (queue = queue.then(job, job));

// The pause grows with what a refresh took, so that following a command takes little from it.
async function follow() {
  const began = performance.now();
  try {
    if (!document.hidden) await inTurn(refresh);
  } catch {
    return notice("The viewer has stopped. Run rsis ui again, and open the address that it prints.");
  }
  setTimeout(follow, Math.min(Math.max(1000, 50 * (performance.now() - began)), 10000));
}

async function saveLabel(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  if (form.contains(document.activeElement) && document.activeElement.matches("input")) document.activeElement.blur();
  try {
    const response = await fetch(form.action, { method: "POST", body, redirect: "manual", keepalive: true });
    const isSaved = response.type === "opaqueredirect";
    notice(isSaved ? "" : (await parsed(response)).getElementById("problem").textContent);
    await refresh();
  } catch {
    notice("The label may not have been saved: the viewer does not answer.");
  }
}

// Keys

function moveFocus(step) {
  const rows = all("a.row");
  const place = rows.indexOf(document.activeElement);
  const next = place < 0 ? rows.find((row) => row.getBoundingClientRect().top >= 0) : rows[place + step];
  next?.focus();
}

function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    const isNote = event.key === "Enter" && event.target.form.querySelector("button:disabled");
    if (event.key === "Escape" || isNote) event.target.blur();
    return;
  }
  const target = all("[data-key]").find((one) => one.dataset.key === event.key);
  if (target?.matches("input")) target.select(), target.focus();
  else if (target) event.repeat && target.matches("button") || target.click();
  else if (event.key === "j" || event.key === "k") moveFocus(event.key === "j" ? 1 : -1);
  else if (event.key === "e") {
    const open = all("details").some((one) => !one.open);
    for (const one of all("details")) one.open = open;
  } else return;
  event.preventDefault();
}

document.addEventListener("keydown", press);
document.addEventListener("change", ({ target }) => target.matches("select") && target.form.requestSubmit());
document.addEventListener("submit", (event) => {
  if (!event.target.matches(".label")) return;
  event.preventDefault();
  inTurn(() => saveLabel(event.target, event.submitter));
});
document.addEventListener("DOMContentLoaded", () => {
  remember(document);
  showLocalTimes(document);
  document.getElementById("theme").addEventListener("click", switchTheme);
  const current = document.querySelector(".neighbours [aria-current]");
  if (current) current.parentElement.scrollTop = current.offsetTop - current.parentElement.clientHeight / 2;
  if (document.body.dataset.version) setTimeout(follow, 1000);
  showMatches();
  scrollLongTexts();
});
