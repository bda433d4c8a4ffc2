// Which part of a plane a canvas shows, and the drags, pinches and wheel that change it.

const TAP_SLOP_PX = 6;
const WHEEL_PX_TO_DOUBLE = 260;
const LINE_PX = 32;
const GREATEST_PX_PER_UM = 24;

export class Viewport {
  x = 0;
  y = 0;
  pxPerUm = 1;
  /** The centre stays within these, so that the film cannot be lost. */
  bounds = new DOMRect(0, 0, 1, 1);
  #canvas;
  #moved;
  #pointers = new Map();
  #travelPx = 0;

  constructor(canvas, { moved, tapped }) {
    this.#canvas = canvas;
    this.#moved = moved;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, this.#offsetOf(event));
      this.#travelPx = this.#pointers.size > 1 ? Infinity : 0;
    });
    canvas.addEventListener("pointermove", (event) => this.#drag(event));
    canvas.addEventListener("pointercancel", (event) => this.#pointers.delete(event.pointerId));
    canvas.addEventListener("pointerup", (event) => {
      if (this.#pointers.delete(event.pointerId) && this.#travelPx < TAP_SLOP_PX) tapped(this.#under(this.#offsetOf(event)));
    });
    const wheel = (event) => {
      event.preventDefault();
      this.zoom(2 ** ((-event.deltaY * (event.deltaMode ? LINE_PX : 1)) / WHEEL_PX_TO_DOUBLE), this.#offsetOf(event));
    };
    canvas.addEventListener("wheel", wheel, { passive: false });
    new ResizeObserver(moved).observe(canvas);
  }

  /** The part of the plane in view. */
  get box() {
    const [width, height] = [this.#canvas.clientWidth / this.pxPerUm, this.#canvas.clientHeight / this.pxPerUm];
    return new DOMRect(this.x - width / 2, this.y - height / 2, width, height);
  }

  go({ x, y }, pxPerUm = this.pxPerUm) {
    const { left, right, top, bottom } = this.bounds;
    this.pxPerUm = this.#allowed(pxPerUm);
    [this.x, this.y] = [clamp(left, x, right), clamp(top, y, bottom)];
    this.#moved();
  }

  fit(box) {
    this.go(centreOf(box), this.#fitting(box));
  }

  pan(acrossPx, downPx) {
    this.go({ x: this.x + acrossPx / this.pxPerUm, y: this.y + downPx / this.pxPerUm });
  }

  /** What lies at `offset` from the canvas's middle stays there. */
  zoom(factor, offset = { x: 0, y: 0 }) {
    const [{ x, y }, pxPerUm] = [this.#under(offset), this.#allowed(this.pxPerUm * factor)];
    this.go({ x: x - offset.x / pxPerUm, y: y - offset.y / pxPerUm }, pxPerUm);
  }

  #fitting({ width, height }) {
    return Math.min(this.#canvas.clientWidth / width, this.#canvas.clientHeight / height);
  }

  #allowed(pxPerUm) {
    return clamp(0.9 * this.#fitting(this.bounds), pxPerUm, GREATEST_PX_PER_UM);
  }

  #offsetOf({ clientX, clientY }) {
    const { x, y } = centreOf(this.#canvas.getBoundingClientRect());
    return { x: clientX - x, y: clientY - y };
  }

  #under({ x, y }) {
    return { x: this.x + x / this.pxPerUm, y: this.y + y / this.pxPerUm };
  }

  #drag(event) {
    const from = this.#pointers.get(event.pointerId);
    if (!from) return;
    const to = this.#offsetOf(event);
    const [, other] = [...this.#pointers].find(([id]) => id !== event.pointerId) ?? [];
    this.#pointers.set(event.pointerId, to);
    this.#travelPx += distance(from, to);
    if (!other) return this.pan(from.x - to.x, from.y - to.y);
    this.zoom(distance(to, other) / (distance(from, other) || 1), other);
  }
}

const clamp = (least, value, most) => Math.min(Math.max(least, value), most);
export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
export const centreOf = ({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2 });
export const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
export const squareAround = ({ x, y }, side) => new DOMRect(x - side / 2, y - side / 2, side, side);

export function boxAround(points) {
  const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
  const [x, y] = [Math.min(...xs), Math.min(...ys)];
  return new DOMRect(x, y, Math.max(...xs) - x, Math.max(...ys) - y);
}
