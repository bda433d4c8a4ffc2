// Every request to the device. Each names the user that this tab shows, and the device acts for no other.

/** For a move or a count, which takes as long as it takes. */
export const UNTIL_DONE = { seconds: null };
export const user = document.querySelector("meta[name=user]")?.content;
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

let answers = 0;

/** Its message is for the user. `status` is HTTP's, or 0 if there was no answer. */
class DeviceError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
    const answersThen = answers;
    if (!status) this.holds = () => answers === answersThen;
  }
}

/** GET, or POST if there is a body. The whole answer must arrive within `seconds`. */
export async function request(path, body, { seconds = 30, key, signal } = {}) {
  const options = {
    method: body ? "POST" : "GET",
    body: body && (body instanceof FormData ? body : JSON.stringify(body)),
    headers: {
      "X-Leukoscope": "1",
      ...(user !== undefined && { "X-Leukoscope-User": encodeURIComponent(user) }),
      ...(key && { "Idempotency-Key": key }),
    },
    signal: signal ?? (seconds ? AbortSignal.timeout(1000 * seconds) : null),
  };
  let response, content;
  try {
    response = await fetch(path, options);
    content = await response.blob();
  } catch {
    throw new DeviceError("the device does not answer", 0);
  }
  answers += 1;
  const { ok, status, statusText, headers } = response;
  if (ok) return { status, headers, content };
  if (status === 401) dispatchEvent(new Event("session-doubted"));
  const explained = headers.get("Content-Type") === "application/json";
  throw new DeviceError(explained ? JSON.parse(await content.text()).error : statusText, status);
}

export const api = async (...asked) => JSON.parse(await (await request(...asked)).content.text());
