// The API's reference, drawn from its OpenAPI description.

import { call } from "../api.js";
import { $, asFile, download, el, report } from "../dom.js";

const prose = (text = "") => text.split("`").map((part, n) => (n % 2 ? el("code", {}, part) : part));

const PLACES = { path: "in the path", query: "in the query" };
const block = (text) => el("pre", { tabIndex: 0 }, text);
const terms = (rows, className = "") =>
  el("dl", { className }, rows.flatMap(([term, text]) => [el("dt", {}, term), el("dd", {}, prose(text))]));

function parameter({ name, in: place, required, description, schema }) {
  const values = (schema.anyOf?.[0] ?? schema).enum;
  const choices = values ? ` One of ${values.join(", ")}.` : "";
  const fallback = "default" in schema ? ` The default is ${schema.default}.` : "";
  const term = [el("code", {}, name), " ", el("small", {}, PLACES[place])];
  return [term, `${required ? "Required. " : ""}${description}${choices}${fallback}`];
}

function curl(method, path, { parameters = [], requestBody, security }) {
  const needed = parameters.filter(({ required }) => required);
  const example = ({ schema }) => schema.examples?.[0] ?? "VALUE";
  const filled = path.replace(/{(\w+)}/g, (_, name) => example(needed.find((each) => each.name === name)));
  const url = new URL(`.${filled}`, location.href);
  for (const each of needed) if (each.in === "query") url.searchParams.set(each.name, example(each));
  const audio = requestBody?.content["multipart/form-data"].schema.properties.audio;
  const words = [
    `curl${method === "GET" ? "" : ` -X ${method}`} "${url}"`,
    security?.length !== 0 && '-H "Authorization: Bearer $TOKEN"',
    audio && ["-F audio=@call.wav", "-F audio=@other.wav"].slice(0, audio.minItems ?? 1).join(" "),
    requestBody && (!audio || path === "/speakers") && "-F segments=@call.vtt",
  ];
  return words.filter(Boolean).join(" \\\n  ");
}

function operation(method, path, about) {
  const { description, parameters = [], requestBody, responses, tags = [] } = about;
  const rows = parameters.map(parameter);
  if (requestBody) rows.unshift([el("small", {}, "The body"), requestBody.description]);
  const example = (responses[200] ?? responses[202])?.content["application/json"]?.example;
  const errors = Object.entries(responses).filter(([status]) => status >= 400);
  return el(
    "article",
    {},
    el("h3", {}, el("code", {}, `${method} ${path}`)),
    el("p", {}, prose(description), tags.includes("asking") && " The read-only token may call it."),
    terms(rows),
    el("h4", {}, "Example"),
    block(curl(method, path, about)),
    example ? block(JSON.stringify(example, null, 2)) : responses[204] && block("204, with no body"),
    el(
      "details",
      {},
      el("summary", {}, `Errors: ${errors.map(([status]) => status).join(", ")}`),
      terms(errors.map(([status, { description }]) => [status, description]), "errors"),
    ),
  );
}

const section = $("#api");
section.addEventListener("show", () =>
  report(section, "Loading…", async () => {
    const api = await call("GET", "openapi.json");
    $(".result", section).replaceChildren(
      el("p", { className: "lead" }, prose(api.info.description)),
      el("button", { onclick: () => download(asFile(api), "openapi.json") }, "Save openapi.json"),
      ...Object.entries(api.paths).flatMap(([path, methods]) =>
        Object.entries(methods).map(([method, about]) => operation(method.toUpperCase(), path, about)),
      ),
    );
  }),
);
