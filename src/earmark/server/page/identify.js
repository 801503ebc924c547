// One recording: the answer, the candidates and the explanation.

import { call } from "./api.js";
import { $, download, el, forget, headline, label, line, media, percent, seconds, tint } from "./dom.js";
import { attachSource } from "./source.js";

const section = $("#identify");
const result = $(".result", section);

async function use(files) {
  forget(result);
  const { speaker, probability, speech_seconds, candidates, others, path } = await call("POST", "identify", { files, top: 5 });
  const why = el("div", { className: "why" }, line("busy", "Working out why…"));
  result.append(
    el("ol", { className: "candidates", ariaLabel: "Candidates, best first" }, candidates.map(candidate)),
    media("audio", files[0], { controls: true, ariaLabel: path }),
    why,
  );
  explain(files, why);
  const heard = `${seconds(speech_seconds)} of speech in ${path}`;
  const verdict = speaker === null ? "Not close enough to anyone enrolled" : `Probability ${percent(probability)}`;
  const also = others.length ? line("note", `Also speaking: ${others.map((name) => name ?? "a stranger").join(", ")}.`) : "";
  return [headline(speaker, label(speaker), `${verdict}, from ${heard}`), also];
}

const candidate = ({ speaker, probability }) =>
  el(
    "li",
    { style: tint(speaker) },
    label(speaker),
    el("span", { className: "track" }, el("i", { style: { width: `${100 * probability}%` } })),
    el("span", { className: "muted" }, percent(probability)),
  );

async function explain(files, why) {
  async function save() {
    try {
      download(await call("POST", "explain", { files, format: "html" }), "explanation.html");
    } catch (error) {
      why.append(line("error", error.message));
    }
  }
  try {
    const picture = await call("POST", "explain", { files, format: "png" });
    if (!why.isConnected) return;
    const image = media("img", picture, { alt: "Charts of the recording and of the evidence for each candidate" });
    const heading = el("div", { className: "row" }, el("h3", {}, "Why"), el("button", { onclick: save }, "Save the report"));
    why.replaceChildren(heading, el("a", { href: image.src, target: "_blank", title: "Open at full size" }, image));
  } catch (error) {
    why.replaceChildren(line("error", error.message));
  }
}

attachSource(section, { doing: "Listening…", use, longest: 120 });
