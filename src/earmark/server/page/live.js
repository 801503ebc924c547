// The microphone, streamed to the server.

import { call, socket } from "./api.js";
import { $, el, headline, label, percent, report, tint } from "./dom.js";
import { openMicrophone } from "./microphone.js";

const TRAIL = 120; // updates
const MOST_UNSENT = 1 << 20; // bytes
const button = $("#listen");
const now = $("#now");
let running = false;
let stop = null;
let shown;

// Only a change is written, or a screen reader would repeat the name at every update.
function display(key, name, title, detail) {
  if (key !== shown) now.replaceChildren(headline(name, title, ""));
  shown = key;
  Object.assign($("p", now), { textContent: detail, ariaHidden: "true" });
}

function show({ speaking, speaker, probability }) {
  if (!speaking) display("quiet", null, "Listening…", "Nobody is speaking");
  else if (speaker === null) display("stranger", null, label(null), "A voice with no name yet");
  else display(`named ${speaker}`, speaker, label(speaker), `Probability ${percent(probability)}`);
  $("#trail").append(el("i", { className: speaking ? "" : "quiet", style: tint(speaker) }));
  if ($("#trail").children.length > TRAIL) $("#trail").firstChild.remove();
}

function setListening(on) {
  button.textContent = on ? "Stop listening" : "Start listening";
  button.classList.toggle("on", on);
  now.style.setProperty("--level", 0);
  if (on) show({ speaking: false, speaker: null });
  else display("off", null, "Not listening", "The microphone is off");
}

async function listen() {
  await call("GET", "speakers"); // asks for the token if need be, which a WebSocket cannot
  let line, finish, fail;
  const ended = new Promise((resolve, reject) => {
    finish = resolve;
    fail = (message) => reject(new Error(message));
  });
  const microphone = await openMicrophone((samples, level) => {
    if (line?.readyState !== WebSocket.OPEN) return;
    now.style.setProperty("--level", level);
    if (line.bufferedAmount > MOST_UNSENT) fail("The server cannot keep up with the microphone.");
    else line.send(samples);
  });
  try {
    line = socket(`listen?rate=${microphone.rate}`);
    line.onmessage = ({ data }) => {
      const update = JSON.parse(data);
      if (update.error) fail(update.error);
      else show(update);
    };
    line.onclose = () => fail("The connection closed. The server may be busy, or stopped.");
    stop = finish;
    setListening(true);
    await ended;
  } finally {
    stop = null;
    microphone.close();
    line?.close();
    setListening(false);
  }
}

button.onclick = async () => {
  if (running) return stop?.();
  running = true;
  await report($("#live"), "", listen);
  running = false;
};
addEventListener("hashchange", () => stop?.());
setListening(false);
