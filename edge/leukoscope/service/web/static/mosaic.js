// A scan's fields laid side by side, in µm. A picture is fetched when it first comes into view.

import { api, request } from "./device.js";
import { boxAround, centreOf, distance, overlap } from "./viewport.js";

// A browser opens six connections, and a save must never wait for one.
const AT_ONCE = 4;
const RETRY_MS = 3000;
const THUMBNAIL_PX = 192;
const FULL_FROM_PX_PER_UM = 1.2;

export class Mosaic {
  /** Each has `toFilm`, from its pixels, and the `box` around it. */
  fields;
  bounds;
  /** Whether the last view drawn still lacks something, and whether that is for a failure. */
  isBusy = false;
  hasFailed = false;
  #scan;
  #arrived;
  #fetches = new Map();
  /** What the last view drawn lacked, the most urgent first. */
  #wanted = [];
  #underWay = 0;
  #byKey;

  constructor(scan, fields, arrived) {
    this.#scan = scan;
    this.#arrived = arrived;
    // The camera may be turned or mirrored on the stage. The film is turned back, to lie as the gallery's cells do.
    const [a, b, c, d] = fields[0].matrix;
    const upright = new DOMMatrix([a, b, c, d, 0, 0]).inverse().scale(fields[0].um_per_px);
    this.fields = fields.map((field) => {
      const toFilm = upright.multiply(new DOMMatrix(field.matrix));
      const corners = [0, field.size_px[0]].flatMap((x) => [0, field.size_px[1]].map((y) => toFilm.transformPoint({ x, y })));
      return { ...field, toFilm, corners, box: boxAround(corners) };
    });
    this.bounds = boxAround(this.fields.flatMap((field) => field.corners));
    this.#byKey = new Map(this.fields.map((field) => [field.name ?? field.number, field]));
  }

  /** Undefined for a cell that is not on this film. */
  placeOf(cell) {
    const field = cell && !cell.from_scan && this.#byKey.get(cell.field);
    if (!field) return undefined;
    const { x, y } = field.toFilm.transformPoint({ x: cell.x_px, y: cell.y_px });
    return { x, y, field };
  }

  /** The place in the picture that is seen at a point. */
  spotAt(point, uppermost) {
    for (const field of this.#stacked(uppermost).reverse()) {
      const { x, y } = field.toFilm.inverse().transformPoint(point);
      if (x >= 0 && y >= 0 && x <= field.size_px[0] && y <= field.size_px[1]) return { ...point, field, x_px: x, y_px: y };
    }
    return null;
  }

  /** A field's red cells, platelets and clumps, once they have come. */
  marksOf(field) {
    return this.#fetched(`/api/scans/${this.#scan}/fields/${field.number}/marks`, api);
  }

  /** Draw what lies in `box`, on a context whose units are the film's. */
  draw(context, box, pxPerUm, uppermost) {
    this.isBusy = this.hasFailed = false;
    this.#wanted = [];
    const seen = this.#stacked(uppermost).filter((field) => overlap(field.box, box));
    const away = (field) => distance(centreOf(field.box), centreOf(box));
    const nearestFirst = [...seen].sort((a, b) => away(a) - away(b));
    const pathOf = (field) => `/scans/${this.#scan}/fields/${field.number}.jpg`;
    const overviewOf = (field) => {
      const isSmall = field.box.width * pxPerUm * devicePixelRatio <= THUMBNAIL_PX;
      const [thumbnail, overview] = [`${pathOf(field)}#small`, pathOf(field)].map((path) => this.#fetches.get(path)?.value);
      if (isSmall && !overview) return this.#fetched(`${pathOf(field)}#small`, loadThumbnail);
      return (isSmall && thumbnail) || (this.#fetched(pathOf(field), loadImage) ?? thumbnail);
    };
    const pictures = new Map(nearestFirst.map((field) => [field, overviewOf(field)]));
    for (const field of nearestFirst.filter(({ full }) => full && pxPerUm >= FULL_FROM_PX_PER_UM)) {
      pictures.set(field, this.#fetched(`${pathOf(field)}?full`, loadImage) ?? pictures.get(field));
    }
    for (const field of seen) {
      const { a, b, c, d, e, f } = field.toFilm;
      context.save();
      context.transform(a, b, c, d, e, f);
      context.fillStyle = "#4b4660";
      if (pictures.get(field)) context.drawImage(pictures.get(field), 0, 0, ...field.size_px);
      else context.fillRect(0, 0, ...field.size_px);
      context.restore();
    }
  }

  /** Where fields overlap, the finer lies on top. */
  #stacked(uppermost) {
    const height = (field) => (field === uppermost ? 2 : Number(field.full));
    return [...this.fields].sort((a, b) => height(a) - height(b));
  }

  #fetched(path, load) {
    if (!this.#fetches.has(path)) this.#wanted.push([path, load]);
    this.#fetchWanted();
    const { value, failed } = this.#fetches.get(path) ?? {};
    this.isBusy ||= !value;
    this.hasFailed ||= Boolean(failed);
    return value;
  }

  #fetchWanted() {
    while (this.#wanted.length && this.#underWay < AT_ONCE) this.#fetch(...this.#wanted.shift());
  }

  async #fetch(path, load) {
    this.#fetches.set(path, {});
    this.#underWay += 1;
    try {
      this.#fetches.set(path, { value: await load(path) });
    } catch {
      this.#fetches.set(path, { failed: true });
      setTimeout(() => this.#fetches.delete(path) && this.#arrived(), RETRY_MS);
    }
    this.#underWay -= 1;
    this.#fetchWanted();
    this.#arrived();
  }
}

/** Hundreds of fields at once are drawn from these, since so many overviews would not stay decoded. */
const loadThumbnail = async (path) =>
  createImageBitmap((await request(path)).content, { resizeWidth: THUMBNAIL_PX, resizeQuality: "medium" });

const loadImage = (src) =>
  new Promise((resolve, onerror) => Object.assign(new Image(), { onload: ({ target }) => resolve(target), onerror, src }));
