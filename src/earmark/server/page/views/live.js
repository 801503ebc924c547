// The microphone, streamed to the server.

import { isUnsure, verdict } from "../answers.js";
import { socket } from "../api.js";
import { $, el, headline, label, line, percent, report, sentence, tint } from "../dom.js";
import { openMicrophone } from "../microphone.js";
import { refresh } from "../people.js";

const TRAIL = 120; // updates
const MOST_UNSENT = 1 << 20; // bytes
// The server answers four times a second, even in silence. After these milliseconds with no answer, the last name is
// taken down; and after these, listening ends.
const STALE = 2000;
const LOST = 15_000;
const button = $("#listen");
const now = $("#now");
let listening = null;
let shown;

// Only a change is written, or a screen reader would repeat the name at every update.
function display(key, name, title, detail) {
  if (key !== shown) now.replaceChildren(headline(name, title, ""));
  shown = key;
  Object.assign($("p", now), { textContent: detail, ariaHidden: "true" });
}

function show({ speaking, speaker, probability, voice = null }) {
  if (!speaking) display("quiet", null, "Listening…", "Nobody is speaking");
  else if (speaker !== null) display(`named ${speaker}`, speaker, label(speaker), `Probability ${percent(probability)}`);
  else if (voice === null) display("new", null, "Someone is speaking", "Too little to tell who");
  else if (isUnsure({ speaker, probability })) display(`unsure ${voice}`, voice, `Voice ${voice}`, "Not sure yet; probably someone enrolled");
  else display(`stranger ${voice}`, voice, `Stranger ${voice}`, "No match so far");
  $("#trail").append(el("i", { className: speaking ? "" : "quiet", style: tint(speaker ?? voice) }));
  if ($("#trail").children.length > TRAIL) $("#trail").firstChild.remove();
}

// The closing verdict is on the last minute as a whole, and so is surer than any update before it.
function showVerdict(update) {
  const { speaking, speaker, probability, voice } = update;
  if (!speaking) return display("no speech", null, "Nobody spoke", "The microphone is off");
  const title = speaker === null && voice && !isUnsure(update) ? `Stranger ${voice}` : verdict(update);
  const odds = speaker === null ? "" : ` Probability ${percent(probability)}.`;
  display("verdict", speaker ?? voice, title, `The verdict on who spoke most in the last minute.${odds}`);
}

function setListening(on) {
  button.textContent = on ? "Stop listening" : "Start listening";
  button.classList.toggle("on", on);
  now.style.setProperty("--level", 0);
  if (on) display("starting", null, "Starting…", "Waiting for the server and the microphone");
  else display("off", null, "Not listening", "The microphone is off");
}

// Every wait here also ends when `signal` aborts, so that neither a silent server nor an unanswered request for the
// microphone keeps it on.
async function listen(signal) {
  let connection, microphone, stale, lost, fail, closing;
  let over = false;
  let lastSamples = 0;
  const ended = new Promise((resolve, reject) => {
    signal.onabort = () => resolve();
    fail = (message) => reject(new Error(message));
  });

  function expectAnswer() {
    clearTimeout(stale);
    clearTimeout(lost);
    // A microphone that gives no samples gets no answers either, and that is not the server's fault.
    const cause = () => (Date.now() - lastSamples < STALE / 2 ? "The server is not answering" : "The microphone gives no sound");
    stale = setTimeout(() => display("stale", null, "No answer", cause()), STALE);
    lost = setTimeout(() => fail(`${cause()}, so listening has stopped.`), LOST);
  }

  function send(samples, level) {
    lastSamples = Date.now();
    if (over || connection?.readyState !== WebSocket.OPEN) return;
    now.style.setProperty("--level", level);
    if (connection.bufferedAmount > MOST_UNSENT) fail("The server is not keeping up, so the microphone is off.");
    else connection.send(samples);
  }

  async function start() {
    await refresh(); // This asks for the token if need be, which a WebSocket cannot.
    if (over) return;
    microphone = await openMicrophone(send);
    if (over) return microphone.close();
    microphone.stream.getTracks()[0].onended = () => fail("The microphone went away.");
    connection = socket(`listen?rate=${microphone.rate}`);
    connection.onmessage = ({ data }) => {
      const update = JSON.parse(data);
      if (update.error) return fail(sentence(update.error));
      if (update.final) closing = update;
      if (over) return;
      expectAnswer();
      show(update);
      if (update.note) $("#live .status").replaceChildren(line("note", update.note));
    };
    connection.onclose = () => fail("The connection closed. The server may be busy, or stopped.");
    show({ speaking: false, speaker: null });
    expectAnswer();
  }

  setListening(true);
  start().catch((error) => fail(error.message));
  try {
    await ended;
  } catch (error) {
    connection?.close();
    throw error;
  } finally {
    over = true;
    clearTimeout(stale);
    clearTimeout(lost);
    microphone?.close();
    setListening(false);
  }
  if (connection?.readyState === WebSocket.OPEN) {
    display("closing", null, "Deciding…", "The microphone is off");
    connection.send("end");
    await new Promise((resolve) => setTimeout((connection.onclose = resolve), LOST));
    if (closing) showVerdict(closing);
    else setListening(false);
  }
  connection?.close();
}

button.onclick = async () => {
  if (listening) return listening.abort();
  listening = new AbortController();
  await report($("#live"), "", () => listen(listening.signal));
  listening = null;
};
$("#live").addEventListener("leave", () => listening?.abort());
setListening(false);
