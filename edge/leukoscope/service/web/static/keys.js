// The page's keys. A barcode reader is a keyboard too, and its letters must not be taken for commands.

import { afresh, attempt, complain } from "./page.js";

// Readers send a character every few milliseconds. A typed character waits this long, to see if more follow.
const GAP_MS = 50;
const SHORTEST_BARCODE = 4;

const keyListeners = [];
let barcodeListener = (text) => complain(`The barcode ${text} was read. Nothing was changed.`);
let run = [];
let timer;

/** `listener(event)` hears keys outside dialogs, and says whether it acted. In a text box it hears no characters. */
export const onKey = (listener) => keyListeners.push(listener);
/** `listener(text)` hears a barcode read outside dialogs and text boxes. */
export const onBarcode = (listener) => (barcodeListener = listener);

export const isCommand = (event) => event.ctrlKey || event.metaKey || event.altKey;
export const takesText = (target) => target.matches(":read-write, select");
const isHeld = ({ target }) => !takesText(target) && !target.closest("dialog");
const tell = (event) =>
  !document.querySelector("dialog[open]") && afresh(() => keyListeners.some((listener) => listener(event)));

/** Pass on the run of characters, and say whether it was a barcode. */
function endRun(byReadersKey = false) {
  clearTimeout(timer);
  const events = run.splice(0);
  const text = events.map((event) => event.key).join("");
  const held = events.filter(isHeld);
  const signs = [/\d/.test(text), byReadersKey];
  // Letters alone may be a person's keys, piled up on a busy computer. In a text box, so may a word and its Enter.
  const isBarcode = text.length >= SHORTEST_BARCODE && (takesText(events[0].target) ? signs.every(Boolean) : signs.some(Boolean));
  if (isBarcode && held.length) attempt(() => barcodeListener(text));
  for (const event of isBarcode ? [] : held) {
    // One of these keys may have opened the comment, and the rest then belong there.
    if (takesText(document.activeElement)) document.execCommand("insertText", false, event.key);
    else tell(event);
  }
  return isBarcode;
}

function press(event) {
  // Autofill sends an event with no key.
  if ([undefined, "Shift", "CapsLock"].includes(event.key)) return;
  const isCharacter = event.key.length === 1 && !isCommand(event) && (event.key !== " " || run.length > 0);
  if (isCharacter) {
    // A key held down is a person's.
    if (event.repeat) return;
    run.push(event);
    clearTimeout(timer);
    timer = setTimeout(endRun, GAP_MS);
    if (isHeld(event)) event.preventDefault();
    return;
  }
  const isEnter = event.key === "Enter" && !isCommand(event);
  if (endRun(isEnter)) {
    if (isEnter) event.preventDefault();
  } else if (tell(event)) event.preventDefault();
}

addEventListener("keydown", press, { capture: true });
addEventListener("pointerdown", () => endRun(), { capture: true });
