// The address's fragment names the open thread. No text here ever becomes markup.
const API = `../api/public/chat/${location.pathname.split("/").pop()}`;
const STATUS = {
  running: "Thinking…",
  waiting: "Waiting for a person to approve a step. You can leave and come back.",
  unanswered: "This message got no reply.",
};
const find = (selector) => document.querySelector(selector);
const [input, list, scroller] = ["textarea", "#messages", "#scroll"].map(find);
const hasKeyboard = matchMedia("(hover: hover)").matches;

function visitorId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  const fresh = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  try {
    return (localStorage["sfg-visitor"] ??= fresh);
  } catch {
    return fresh; // A frame may have no storage.
  }
}
const headers = { "x-visitor-id": visitorId(), "content-type": "application/json" };

async function call(path, options) {
  const response = await fetch(API + path, { headers, ...options });
  if (response.ok) return response;
  throw await response.json();
}
const get = async (path, options) => (await call(path, options)).json();

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

// What is known of each thread. One that is not on the screen goes on streaming.
const threads = new Map();
let shown, name;

function threadAt(id) {
  if (!threads.has(id)) threads.set(id, { id, messages: [], status: "open", draft: "" });
  return threads.get(id);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Code, bold, and addresses, which are shown whole so that none can pose as another.
const MARKS = /\n*^```.*\n([^]*?)(?:\n```\n*|(?![^]))|`([^`\n]+)`|\*\*([^*\n]+)\*\*|(https?:\/\/[!#-&*-;=?-_a-~]*[\w/=])/gm;

function* formatted(text) {
  let end = 0;
  for (const found of text.matchAll(MARKS)) {
    const [whole, block, code, bold, href] = found;
    yield text.slice(end, found.index);
    end = found.index + whole.length;
    if (href) yield element("a", { href, target: "_blank", rel: "noreferrer nofollow" }, href);
    else yield element(code ? "code" : bold ? "b" : "pre", {}, code ?? bold ?? block);
  }
  yield text.slice(end);
}

// Only what has changed is drawn, so that a selection lasts and a reader is not interrupted.
const drawn = new WeakMap();

function drawMessage({ role, text }, index) {
  const old = list.children[index];
  if (drawn.get(old) === role + text) return;
  const isOwn = role === "user";
  const speaker = element("span", { className: "unseen" }, `${isOwn ? "You" : name}: `);
  const body = element("div", { dir: "auto" }, ...(isOwn ? [text] : formatted(text)));
  const item = element("li", { className: role }, speaker, body);
  drawn.set(item, role + text);
  if (old) old.replaceWith(item);
  else list.append(item);
}

function write(selector, text) {
  if (find(selector).textContent !== text) find(selector).textContent = text;
}

function draw({ toEnd = false } = {}) {
  const { messages, status, stream, problem } = shown;
  toEnd ||= scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  messages.forEach(drawMessage);
  while (list.children.length > messages.length) list.lastChild.remove();
  const isUnanswered = status === "open" && messages.at(-1)?.role === "user";
  write("#status", STATUS[isUnanswered ? "unanswered" : status] ?? "");
  write("#problem", problem ?? "");
  find("#status").classList.toggle("busy", status !== "open");
  const canStop = Boolean(stream) && status === "running";
  find("#stop").hidden = !canStop;
  find("#send").hidden = canStop;
  find("#send").disabled = status !== "open" || !shown.draft.trim();
  if (input.value !== shown.draft) input.value = shown.draft;
  input.style.height = "auto";
  input.style.height = `${input.scrollHeight}px`;
  for (const link of find("#threads").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === `#${shown.id}` ? "page" : null;
  }
  if (toEnd) scroller.scrollTop = scroller.scrollHeight;
}

const explained = (error) =>
  error.code?.startsWith?.("web_chat.") ? error.message : "The server cannot be reached.";

async function listThreads() {
  const found = await get("/threads").catch(() => null);
  if (!found) return;
  const rows = found.threads.filter(({ title }) => title).map(({ id, title, updatedAt }) => {
    const when = new Date(updatedAt).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const parts = [element("span", { dir: "auto" }, title), element("time", { dateTime: updatedAt }, when)];
    return element("li", {}, element("a", { href: `#${id}` }, ...parts));
  });
  find("#threads").replaceChildren(...rows);
  draw();
}

// Asks until the turn has ended: after a reload, a lost connection or a wait for a person.
async function follow(thread) {
  clearTimeout(thread.timer);
  if (!thread.id || thread.stream) return;
  try {
    const { messages, status } = await get(`/threads/${encodeURIComponent(thread.id)}`);
    if (thread.stream) return;
    if (thread.status !== "open" && messages.at(-1)?.role === "assistant") announce(messages.at(-1));
    if (thread.isLost) thread.problem = null;
    Object.assign(thread, { messages, status, isLost: false });
  } catch (error) {
    Object.assign(thread, { problem: explained(error), isLost: true });
    if (error.code === "web_chat.unavailable") Object.assign(thread, { status: "open", isLost: false });
  }
  draw();
  if (thread === shown && (thread.isLost || thread.status !== "open")) {
    clearTimeout(thread.timer);
    thread.timer = setTimeout(follow, thread.status === "running" ? 700 : 2000, thread);
  }
}

const announce = ({ text }) => write("#heard", `${name}: ${text}`);

async function send(thread) {
  const text = thread.draft.trim();
  const [before, reply] = [[...thread.messages, { role: "user", text }], { role: "assistant", text: "" }];
  const stream = new AbortController();
  Object.assign(thread, { messages: before, status: "running", draft: "", problem: null, stream });
  draw({ toEnd: true });
  try {
    if (!thread.id) await create(thread);
    const options = { method: "POST", body: JSON.stringify({ text }), signal: stream.signal };
    const response = await call(`/threads/${thread.id}/messages`, options);
    listThreads();
    for await (const line of linesOf(response)) {
      if (line.type === "error") throw line;
      if (line.type === "waiting") break; // Asking now and then holds no connection open.
      reply.text = line.type === "done" ? line.message.text : reply.text + line.text;
      if (reply.text) thread.messages = [...before, reply];
      draw();
    }
  } catch (error) {
    if (!stream.signal.aborted) thread.problem = explained(error);
    if (!stream.signal.aborted) thread.draft ||= text; // Nothing that was typed is lost.
  }
  stream.abort();
  thread.stream = null;
  if (thread.id) await follow(thread);
  else Object.assign(thread, { messages: [], status: "open" });
  draw();
  listThreads();
}

async function create(thread) {
  thread.id = (await get("/threads", { method: "POST" })).thread.id;
  threads.delete("");
  threads.set(thread.id, thread);
  if (thread === shown) history.replaceState(null, "", `#${thread.id}`);
}

async function open() {
  const thread = (shown = threadAt(location.hash.slice(1)));
  draw({ toEnd: true });
  await follow(thread);
  if (thread === shown) draw({ toEnd: true });
}

async function start() {
  try {
    const { agent } = await get("");
    document.title = name = agent.name;
    write("h1", name);
    write("#greeting", agent.greeting || "How can I help?");
  } catch (error) {
    document.body.className = "closed";
    return write("#greeting", explained(error));
  }
  find("form").hidden = false;
  addEventListener("hashchange", open);
  open();
  listThreads();
  if (hasKeyboard && window === top) input.focus();
}

find("form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (shown.status === "open" && shown.draft.trim()) send(shown);
  input.focus();
});
input.addEventListener("input", () => {
  shown.draft = input.value;
  draw();
});
input.addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  if (event.key === "Escape" && shown.status === "running") shown.stream?.abort();
  if (event.key !== "Enter" || event.shiftKey) return;
  event.preventDefault();
  find("form").requestSubmit();
});
find("#stop").addEventListener("click", () => {
  shown.stream?.abort();
  input.focus();
});
find("#new").addEventListener("click", () => {
  location.hash = "";
  input.focus();
});
find("#threads").addEventListener("click", () => {
  find("#side").togglePopover(false);
  if (hasKeyboard) input.focus();
});
start();
