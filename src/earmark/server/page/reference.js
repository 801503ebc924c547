// The API's reference, drawn from its OpenAPI description.

import { call } from "./api.js";
import { $, asFile, download, el, report } from "./dom.js";

const prose = (text = "") => text.split("`").map((part, n) => (n % 2 ? el("code", {}, part) : part));

function operation(method, path, { description, parameters = [], requestBody, responses }, schemas) {
  const answer = responses[200]?.content["application/json"].schema;
  const keys = Object.keys(schemas[(answer?.items ?? answer)?.$ref?.split("/").pop()]?.properties ?? {});
  const rows = parameters.map(({ name, description, schema }) => {
    const choices = schema.enum ? ` One of ${schema.enum.join(", ")}.` : "";
    return [name, `${description}${choices}${"default" in schema ? ` Default: ${schema.default}.` : ""}`];
  });
  if (requestBody) rows.unshift(["audio", "The recording, as a multipart file."]);
  if (keys.length) rows.push(["→", `${answer.items ? "A list, each with " : ""}${keys.join(", ")}`]);
  return el(
    "article",
    {},
    el("h3", {}, el("code", {}, `${method.toUpperCase()} ${path}`)),
    el("p", {}, prose(description)),
    el("dl", {}, rows.flatMap(([name, text]) => [el("dt", {}, el("code", {}, name)), el("dd", {}, text)])),
  );
}

export const showReference = () =>
  report($("#api"), "Loading…", async () => {
    const api = await call("GET", "openapi.json");
    $("#api .result").replaceChildren(
      el("p", { className: "lead" }, prose(api.info.description)),
      el("button", { onclick: () => download(asFile(api), "openapi.json") }, "Save openapi.json"),
      ...Object.entries(api.paths).flatMap(([path, methods]) =>
        Object.entries(methods).map(([method, about]) => operation(method, path, about, api.components.schemas)),
      ),
    );
  });
