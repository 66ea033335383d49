// Pages work without this. It follows new traffic, marks reviews in place, copies text, and keeps empty fields
// out of the URL.
"use strict";

const POLL_MS = 1500;

class LoggedOut extends Error {}

async function ask(address, options) {
  const reply = await fetch(address, options);
  if (reply.status === 401) throw new LoggedOut();
  return reply;
}

async function pageOf(reply) {
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

// Says how the updates stand, perhaps with a button that loads the page anew.
function say(text = "", action = "") {
  const updates = document.getElementById("updates");
  if (updates.firstChild?.textContent === text) return;
  const button = Object.assign(document.createElement("button"), { textContent: action });
  button.onclick = () => location.reload();
  updates.replaceChildren(...[text, action && button].filter(Boolean));
}

async function hasNews(live) {
  if ("pending" in live.dataset) return true;
  const reply = await ask("/api/status");
  if (!reply.ok) throw new Error(reply.statusText);
  const status = await reply.json();
  const changed = String(status.stored) !== live.dataset.stored || status.behind !== ("behind" in live.dataset);
  const isRevised = "revised" in live.dataset && String(status.revised) !== live.dataset.revised;
  return isRevised || (changed && "follow" in live.dataset);
}

// Why an update would disturb the reader now, if it would.
function whyHeld(live) {
  if (live.querySelector(".welcome")) return ""; // its reader has just copied the URL, and waits for traffic
  if (live.querySelector(".mark [role=alert]:not(:empty)")) return "a mark is not saved";
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(live, true)) return "text is selected";
  if (live.querySelector(":is(.list, a, button, summary):hover")) return "you point at it";
  return live.querySelector(".list:focus-within") ? "the focus is in the list" : "";
}

function counterpart(element, next) {
  const name = (one) => one.id || one.getAttribute("href") || one.parentElement.id || one.textContent;
  const alike = (root) => [...root.querySelectorAll(element.tagName)].filter((one) => name(one) === name(element));
  return alike(next)[alike(document.getElementById("live")).indexOf(element)];
}

// What the reader has opened or is on stays as it is. Gives the reason if that cannot be done.
function replace(live, next) {
  const focused = live.contains(document.activeElement) && document.activeElement;
  const toFocus = focused && counterpart(focused, next);
  if (focused && !toFocus && !live.querySelector(".welcome")) return "the focus is on something that would go";
  for (const open of live.querySelectorAll("details[open][id]")) counterpart(open, next)?.setAttribute("open", "");
  live.replaceWith(next);
  if (toFocus) toFocus.focus({ preventScroll: true });
  return "";
}

async function update(live) {
  if (!(await hasNews(live))) return say();
  let held = whyHeld(live);
  if (!held) {
    const page = await pageOf(await ask(location.href));
    const next = page.getElementById("live") ?? page.querySelector(".mistake, .problem");
    if (!next || (next.id !== "live" && !("pending" in live.dataset))) throw new Error("no page");
    held = whyHeld(live) || replace(live, next);
  }
  return held ? say(`There is more. Updates are paused while ${held}.`, "Update now") : say();
}

async function follow() {
  const live = document.getElementById("live");
  if (!live) return;
  try {
    if (!document.hidden) await update(live);
  } catch (error) {
    if (error instanceof LoggedOut) say("Your session has ended, so updates have stopped.", "Log in");
    else say("Toolglass is not answering.");
  }
  setTimeout(follow, POLL_MS);
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (!form.matches(".mark")) return;
  event.preventDefault();
  const reply = await fetch(button.formAction, { method: "POST" }).catch(() => null);
  form.querySelector("[role=alert]").textContent = reply ? "" : "Not saved: Toolglass is not answering.";
  if (!reply) return;
  if (!reply.ok) {
    form.action = button.formAction; // the page that this leads to says why, and a login keeps the mark
    return form.submit();
  }
  if (button.matches(".undo")) form.querySelector("button").focus({ preventScroll: true });
  for (const one of form.querySelectorAll("[aria-pressed]")) one.setAttribute("aria-pressed", one === button);
  const marks = (await pageOf(reply)).getElementById("marks");
  if (marks) document.getElementById("marks")?.replaceWith(marks);
});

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
