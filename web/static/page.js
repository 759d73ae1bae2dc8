// The theme, ages and copy buttons. Every page can be read without this.
// A classic script and no module, since an export must work from file:// too.
"use strict";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("sfg-theme") ?? "";

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const relative = new Intl.RelativeTimeFormat("en");

function age(date) {
  const seconds = (Date.now() - date) / 1000;
  if (seconds > 14 * 86400) return date.toLocaleDateString("en", { dateStyle: "medium" });
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (unit) return relative.format(-Math.trunc(seconds / size), unit);
  return seconds < -5 ? "within a minute" : "just now";
}

function elapsed(since) {
  const seconds = Math.max((Date.now() - since) / 1000, 0);
  const steps = [...UNITS, ["second", 1]];
  const index = UNITS.findIndex(([, size]) => seconds >= size);
  if (index < 0) return `${Math.floor(seconds)}s`;
  const [[unit, size], [part, partSize]] = steps.slice(index);
  const rest = String(Math.floor((seconds % size) / partSize)).padStart(2, "0");
  return `${Math.floor(seconds / size)}${unit[0]}${rest}${part[0]}`;
}

function spellTimes(within) {
  const write = (element, text) => element.textContent === text || (element.textContent = text);
  for (const time of within.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.title ||= date.toLocaleString();
    write(time, age(date));
  }
  // An export is a moment's picture, so its clocks stand still.
  if (!document.getElementById("connection")) return;
  for (const clock of within.querySelectorAll("[data-since]")) {
    write(clock, elapsed(new Date(clock.dataset.since)));
  }
}

function switchTheme() {
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || usual) === "dark" ? "light" : "dark";
  root.dataset.theme = next === usual ? "" : next;
  localStorage.setItem("sfg-theme", root.dataset.theme);
}

async function copy(button) {
  const source = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // Over plain HTTP, a page has no clipboard.
    getSelection().selectAllChildren(source);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("#theme")) switchTheme();
  if (target.matches("[data-copy]")) copy(target);
});

document.addEventListener("DOMContentLoaded", () => {
  spellTimes(document);
  setInterval(spellTimes, 1000, document);
  for (const graph of document.querySelectorAll(".graph")) {
    graph.scrollLeft = (graph.scrollWidth - graph.clientWidth) / 2;
  }
});
