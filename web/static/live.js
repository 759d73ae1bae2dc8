// Keeps the page current. It asks for its own address again, and mostly gets a 304.
"use strict";

const main = document.querySelector("main");
const PAUSE = { visible: Number(main.dataset.pause), hidden: 5000, lost: 2000 };
const connection = document.getElementById("connection");

// Only what differs is touched, so focus, selection, scrolling and typing carry on.
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.localName === "details") fresh.toggleAttribute("open", shown.open);
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
}

function patchChildren(shown, fresh) {
  const kindOf = (node) => `${node.nodeName}#${node.id ?? ""}.${node.classList?.[0] ?? ""}`;
  const spare = Map.groupBy(shown.childNodes, kindOf);
  const wanted = [...fresh.childNodes].map((child) => {
    const twin = spare.get(kindOf(child))?.shift();
    if (twin) patch(twin, child);
    return twin ?? child;
  });
  for (const leftOver of [...spare.values()].flat()) leftOver.remove();
  let place = shown.firstChild;
  for (const child of wanted) {
    if (child === place) place = place.nextSibling;
    else shown.insertBefore(child, place);
  }
}

async function look() {
  const headers = { "If-None-Match": main.dataset.pulse };
  const address = location.origin + location.pathname + location.search;
  const response = await fetch(address, { headers });
  const html = await response.text();
  if (response.status === 304) return;
  const page = new DOMParser().parseFromString(html, "text/html");
  spellTimes(page);
  const focused = document.activeElement;
  patch(main, page.querySelector("main"));
  focused.focus({ preventScroll: true }); // An element that was moved has lost it.
  document.title = page.title;
}

let timer;
async function keepLooking() {
  timer = null;
  const isLost = await look().then(() => false, () => true);
  const said = isLost ? "Not connected" : "Live";
  if (connection.textContent !== said) connection.textContent = said;
  connection.classList.toggle("lost", isLost);
  const pause = document.hidden ? PAUSE.hidden : isLost ? PAUSE.lost : PAUSE.visible;
  timer = setTimeout(keepLooking, pause);
}

document.addEventListener("visibilitychange", () => {
  if (document.hidden || !timer) return;
  clearTimeout(timer);
  keepLooking();
});
timer = setTimeout(keepLooking, PAUSE.visible);
