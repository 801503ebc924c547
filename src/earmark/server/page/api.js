// Calls to the server, with the token.

import { $, download, el, report } from "./dom.js";

// The token moves from the link to this tab's storage, which other ports and sites cannot read.
export function takeToken() {
  const given = new URLSearchParams(`${location.hash.slice(1)}&${location.search.slice(1)}`).get("token");
  if (!given) return;
  sessionStorage.token = given;
  history.replaceState(null, "", location.pathname);
}

const token = () => (sessionStorage.token ?? "").replace(/[^!-~]/g, "");

let asking = null;
function askForToken() {
  const gate = $("#gate");
  asking ??= new Promise((resolve) => {
    $("#wrong").hidden = !sessionStorage.token;
    gate.onclose = () => {
      sessionStorage.token = $("#token").value;
      $("#token").value = "";
      asking = null;
      resolve();
    };
    gate.showModal();
  });
  return asking;
}

// Browsers resolve a path of "." or "..", however it is encoded; the server trims the space.
export const named = (route, name) => `${route}/${encodeURIComponent(/^\.\.?$/.test(name) ? ` ${name}` : name)}`;

// This uses XMLHttpRequest, because `fetch` does not tell how far an upload has got.
function send(method, address, body, signal, onProgress) {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "blob", onload: () => resolve(request) });
    request.onerror = request.onabort = () =>
      reject(new Error("The server did not answer. Check the connection, and that it is still running."));
    if (onProgress) request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    signal?.addEventListener("abort", () => request.abort());
    request.open(method, address);
    request.setRequestHeader("Authorization", `Bearer ${token()}`);
    request.send(body);
  });
}

// Resolves to the answer's JSON, or else to a blob. `files` are recordings, and `segments` is a transcript's file.
// `signal` stops the request, and `onProgress` gets the share that has been sent. The other options are the query.
export async function call(method, path, options = {}) {
  const { files = [], segments, signal, onProgress, ...query } = options;
  const body = files.length || segments ? new FormData() : null;
  for (const file of files) body.append("audio", file);
  if (segments) body.append("segments", segments);
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const { status, response } = await send(method, `${path}?${new URLSearchParams(given)}`, body, signal, onProgress);
  if (status === 401) {
    await askForToken();
    return call(method, path, options);
  }
  const answer = response?.type === "application/json" ? JSON.parse(await response.text()) : response;
  if (status < 300) return answer;
  const message = (answer?.failures ?? [answer ?? {}]).map(complaint).join("\n") || `The server answered ${status}.`;
  throw Object.assign(new Error(message), { status, failures: answer?.failures });
}

// A button that saves the answer to a request as the file `name`, and reports in `section`.
export function saveButton(section, text, name, request) {
  const onclick = () => report(section, `Preparing ${name}…`, async () => download(await call(...request), name));
  return el("button", { onclick }, text);
}

export const complaint = ({ path, error }) => (path ? `${path}: ${error}` : error);

export function socket(path) {
  const hex = [...token()].map((letter) => letter.charCodeAt().toString(16)).join("");
  return new WebSocket(new URL(path, location.href).href.replace(/^http/, "ws"), ["earmark", `bearer.${hex}`]);
}
