// One recording: the answer, the candidates and the explanation.

import { isUnsure, verdict } from "../answers.js";
import { call } from "../api.js";
import { $, download, el, forget, headline, label, line, media, percent, seconds, tint } from "../dom.js";
import { attachSource } from "../source.js";

const section = $("#identify");
const result = $(".result", section);

async function use(files, { speaker: _, take: __, ...options }) {
  forget(result);
  const match = await call("POST", "identify", { files, top: 5, ...options });
  const { speaker, probability, speech_seconds, candidates, others, path, note } = match;
  const why = el("div", { className: "why" }, line("busy", "Working out why…"));
  result.append(
    el("ol", { className: "candidates", ariaLabel: "Candidates, best first" }, candidates.map(candidate)),
    media("audio", files[0], { controls: true, ariaLabel: path }),
    why,
  );
  explain({ files, ...options }, why);
  let certainty = "Not close to anyone enrolled";
  if (speaker !== null) certainty = `Probability ${percent(probability)}`;
  else if (isUnsure(match)) certainty = `Probability ${percent(probability)}, which is too little to give the name`;
  const detail = `${certainty}. ${seconds(speech_seconds)} of speech in ${path}.`;
  return [
    headline(speaker, verdict(match, candidates[0]?.speaker), detail),
    others.length ? line("note", `Also speaking: ${others.map((name) => name ?? "a stranger").join(", ")}.`) : "",
    note ? line("note", note) : "",
  ];
}

const candidate = ({ speaker, probability }) =>
  el(
    "li",
    { style: tint(speaker) },
    label(speaker),
    el("span", { className: "track" }, el("i", { style: { width: `${100 * probability}%` } })),
    el("span", { className: "muted" }, percent(probability)),
  );

async function explain(request, why) {
  async function save() {
    try {
      download(await call("POST", "explain", { ...request, format: "html" }), "explanation.html");
    } catch (error) {
      why.append(line("error", error.message));
    }
  }
  try {
    const heading = el("div", { className: "row" }, el("h3", {}, "Why"), el("button", { onclick: save }, "Save the report"));
    const drawing = line("busy", "Drawing the chart…");
    const { summary } = await call("POST", "explain", request);
    if (!why.isConnected) return;
    why.replaceChildren(heading, summary ? line("summary", summary) : "", drawing);
    const picture = await call("POST", "explain", { ...request, format: "png" });
    if (!why.isConnected) return;
    const image = media("img", picture, { alt: "Charts of the recording and of the evidence for each candidate" });
    drawing.replaceWith(
      el("div", { className: "chart" }, el("a", { href: image.src, target: "_blank", title: "Open at full size" }, image)),
    );
  } catch (error) {
    why.replaceChildren(line("error", error.message));
  }
}

attachSource(section, { doing: "Listening…", use, longest: 120 });
