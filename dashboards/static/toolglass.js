// Pages work without this. It follows new traffic, copies text, and keeps empty fields out of the URL.
"use strict";

const POLL_MS = 1500;

async function hasNews(live) {
  if ("pending" in live.dataset) return true;
  if (!("follow" in live.dataset)) return false;
  const status = await (await fetch("/api/status")).json();
  return String(status.stored) !== live.dataset.stored || status.behind !== ("behind" in live.dataset);
}

// What the reader has opened or is on stays as it is.
function replace(live, next) {
  const focused = live.contains(document.activeElement) && document.activeElement.getAttribute("href");
  for (const open of live.querySelectorAll("details[open][id]")) {
    next.querySelector(`#${open.id}`)?.setAttribute("open", "");
  }
  live.replaceWith(next);
  const links = [...next.querySelectorAll("a:not([tabindex])")];
  if (focused) links.find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

async function follow() {
  const live = document.getElementById("live");
  if (!live) return;
  try {
    if (!document.hidden && getSelection().isCollapsed && (await hasNews(live))) {
      const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
      const failure = "pending" in live.dataset && page.querySelector(".problem");
      const next = page.getElementById("live") ?? failure;
      if (next) replace(live, next);
    }
  } catch {
    live.querySelector(".stamp")?.classList.add("stale");
  }
  setTimeout(follow, POLL_MS);
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const text = document.getElementById(button.dataset.copy);
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(text); // browsers allow the clipboard only on localhost and HTTPS
    button.textContent = "Selected: press Ctrl-C";
  }
});

document.addEventListener("formdata", ({ formData }) => {
  for (const name of new Set(formData.keys())) {
    const values = formData.getAll(name).filter(Boolean);
    formData.delete(name);
    for (const value of values) formData.append(name, value);
  }
}, true);

setTimeout(follow, POLL_MS / 3);
