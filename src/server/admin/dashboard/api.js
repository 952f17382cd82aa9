// The sidecar's JSON API. The token is kept for this tab alone, and never in a cookie, which
// other pages could make the browser send.

const PATIENCE_MS = 4000;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.needsToken = status === 401;
  }
}

export const hasToken = () => sessionStorage.getItem("token") !== null;
export const setToken = (token) => sessionStorage.setItem("token", token);

// A header holds bytes, one to a character.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

// A GET, or a POST of `body`. Paths are relative, for a proxy that adds a prefix.
export async function ask(path, body) {
  const headers = {};
  if (hasToken()) headers.Authorization = `Bearer ${asBytes(sessionStorage.getItem("token"))}`;
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers,
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const json = await response.json();
  if (!response.ok) throw new Refusal(response.status, json.error);
  return json;
}

export function explain(error) {
  if (error.needsToken) return "This needs the admin token: enter it under Hot keys.";
  return error instanceof Refusal ? error.message : "The sidecar did not answer.";
}

// An error stays in its box only as long as its cause: "token", "silence" or "input".
export function showError(box, error) {
  box.textContent = error ? explain(error) : "";
  box.dataset.cause = error?.needsToken ? "token" : error instanceof Refusal ? "input" : "silence";
}

export function clearErrors(cause, within = document) {
  for (const box of within.querySelectorAll(`[data-cause="${cause}"]`)) box.textContent = "";
}
