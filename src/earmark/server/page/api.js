// Calls to the server, with the token.

import { $ } from "./dom.js";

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

export async function call(method, path, { files = [], ...query } = {}) {
  const body = files.length ? new FormData() : null;
  for (const file of files) body.append("audio", file);
  const headers = { Authorization: `Bearer ${token()}` };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { method, body, headers }).catch(() => {
    throw new Error("The server did not answer. Check the connection, and that it is still running.");
  });
  if (response.status === 401) {
    await askForToken();
    return call(method, path, { files, ...query });
  }
  const answer = await (response.headers.get("content-type") === "application/json" ? response.json() : response.blob());
  if (response.ok) return answer;
  const message = (answer.failures ?? [answer]).map(complaint).join("\n") || `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const complaint = ({ path, error }) => (path ? `${path}: ${error}` : error);

export function socket(path) {
  const hex = [...token()].map((letter) => letter.charCodeAt().toString(16)).join("");
  return new WebSocket(new URL(path, location.href).href.replace(/^http/, "ws"), ["earmark", `bearer.${hex}`]);
}
