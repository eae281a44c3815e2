// The embedding map. Dots are written straight into a pixel buffer, which stays smooth with 100,000 of them.
import { $, button, counted, el, fill, percent } from "./dom.js";

const PALETTE = ["#4269d0", "#efb118", "#ff725c", "#6cc5b0", "#3ca951", "#ff8ab7", "#a463f2", "#97bbf5", "#9c6b4e", "#17becf", "#bcbd22", "#b2182b"];
const SCORE_BANDS = [[0.5, "#d7191c", "under 50%"], [0.7, "#fdae61", "50 to 70%"], [0.9, "#91bfdb", "70 to 90%"], [2, "#2c6bb6", "90% or more"]];
const GREY = "#9498a0", MARGIN = 28, CELL = 130, THUMBNAIL = 44, SETTLE_MILLISECONDS = 200;

/** A colour as the little-endian RGBA number that a pixel buffer holds. */
const packed = (hex) => new Uint32Array(Uint8Array.of(...[1, 3, 5].map((i) => parseInt(hex.slice(i, i + 2), 16)), 255).buffer)[0];

export class EmbeddingMap {
  #canvas = $("#map");
  #points = null;
  #colours = [];
  #view = { zoom: 1, x: 0, y: 0 };
  #images = new Map();
  #thumbnails = [];
  #frame = 0;
  #timer = 0;
  /** Its corners, while an area is being drawn and until the view moves. */
  #lasso = null;

  constructor(project) {
    this.project = project;
    const canvas = this.#canvas;
    let dragged = 0;
    canvas.addEventListener("wheel", (event) => this.#zoom(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      dragged = 0;
      this.#lasso = event.shiftKey || $("#lasso").checked ? [] : null;
      fill($("#selected"));
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!event.buttons) return this.#hover(event);
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      if (this.#lasso) return this.#lasso.push([event.offsetX, event.offsetY]), this.#redraw();
      this.#move({ ...this.#view, x: this.#view.x + event.movementX, y: this.#view.y + event.movementY });
    });
    canvas.addEventListener("pointerup", () => this.#points && this.#lasso?.length > 2 && this.#offerSelection());
    canvas.addEventListener("pointerleave", () => ($("#map-tip").hidden = true));
    canvas.addEventListener("click", (event) => {
      const point = dragged < 4 ? this.#pointAt(event) : -1;
      if (point >= 0) open(project.taskUrl(this.#points.task[point]), "_blank", "noreferrer");
    });
    $("#colour-by").addEventListener("change", () => this.show(this.#points));
    $("#show-images").addEventListener("change", () => this.#move(this.#view));
    $("#reset-map").addEventListener("click", () => this.#move({ zoom: 1, x: 0, y: 0 }));
    new ResizeObserver(() => this.#move(this.#view)).observe(canvas);
  }

  show(points) {
    this.#points = points;
    if (!points) return;
    const by = $("#colour-by").value;
    const keys = by === "score"
      ? [...SCORE_BANDS.map(([, colour, name]) => [colour, name]), [GREY, "none"]]
      : points[`${by}_names`].map((name, place) => (name && PALETTE[place] ? [PALETTE[place], name] : [GREY, name ? "others" : "none"]));
    const band = (score) => (score === null ? SCORE_BANDS.length : SCORE_BANDS.findIndex(([limit]) => score < limit));
    const colours = keys.map(([colour]) => packed(colour));
    this.#colours = Uint32Array.from(points[by], (value) => colours[by === "score" ? band(value) : value]);
    const used = new Set(points[by]), legend = new Map(keys.filter((_, place) => by === "score" || used.has(place)).map(([colour, name]) => [name, colour]));
    fill($("#legend"), [...legend].map(([name, background]) => el("span", {}, el("i", { style: { background } }), name)));
    this.#chooseThumbnails();
  }

  #offerSelection() {
    const [xOf, yOf] = this.#projection(), { task, label } = this.#points;
    const inside = [...task.keys()].filter((i) => isInside(xOf(i), yOf(i), this.#lasso));
    const tasks = inside.sort((one, other) => label[one] - label[other]).map((i) => task[i]);
    fill($("#selected"), tasks.length === 0 ? "There is no image in that area."
      : button(`Open ${counted(tasks.length, "image")} in the grid`, () => this.project.openInGrid("An area of the map", tasks), { class: "" }));
  }

  /** Functions from a point's index to its place on the canvas, in CSS pixels. */
  #projection() {
    const { zoom, x, y } = this.#view, { clientWidth, clientHeight } = this.#canvas, points = this.#points;
    return [
      (i) => x + zoom * (MARGIN + points.x[i] * (clientWidth - 2 * MARGIN)),
      (i) => y + zoom * (MARGIN + points.y[i] * (clientHeight - 2 * MARGIN)),
    ];
  }

  #zoom(event) {
    event.preventDefault();
    const { zoom, x, y } = this.#view, factor = Math.min(Math.max(Math.exp(-event.deltaY / 400), 1 / zoom), 500 / zoom);
    this.#move({ zoom: zoom * factor, x: event.offsetX - factor * (event.offsetX - x), y: event.offsetY - factor * (event.offsetY - y) });
  }

  #move(view) {
    [this.#view, this.#lasso] = [view, null];
    fill($("#selected"));
    $("#map-tip").hidden = true;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#chooseThumbnails(), SETTLE_MILLISECONDS);
    this.#redraw();
  }

  #redraw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#points && this.#canvas.clientWidth && this.#draw());
  }

  #draw() {
    const canvas = this.#canvas, scale = devicePixelRatio, [xOf, yOf] = this.#projection(), { task, by_person } = this.#points;
    const width = (canvas.width = Math.round(canvas.clientWidth * scale)), height = (canvas.height = Math.round(canvas.clientHeight * scale));
    const picture = new ImageData(width, height), pixels = new Uint32Array(picture.data.buffer);
    const radius = Math.min(Math.max(90 * Math.sqrt(this.#view.zoom / task.length), 1), 4);
    for (const isExample of [0, 1]) {
      const dot = disc((radius + 2.5 * isExample) * scale, width), edge = Math.ceil((radius + 2.5) * scale);
      for (let i = 0; i < task.length; i++) {
        if (by_person[i] !== isExample) continue;
        const x = Math.round(xOf(i) * scale), y = Math.round(yOf(i) * scale);
        if (x < edge || y < edge || x >= width - edge || y >= height - edge) continue;
        for (let j = 0; j < dot.length; j++) pixels[y * width + x + dot[j]] = this.#colours[i];
      }
    }
    const pen = canvas.getContext("2d");
    pen.putImageData(picture, 0, 0);
    pen.scale(scale, scale);
    for (const i of this.#thumbnails) {
      const image = this.#images.get(task[i]);
      if (image?.naturalWidth) pen.drawImage(image, xOf(i) - THUMBNAIL / 2, yOf(i) - THUMBNAIL / 2, THUMBNAIL, THUMBNAIL);
    }
    for (const [x, y] of this.#lasso ?? []) pen.lineTo(x, y);
    Object.assign(pen, { fillStyle: "#748ffc33", strokeStyle: "#748ffc", lineWidth: 2 });
    pen.closePath();
    pen.fill();
    pen.stroke();
  }

  /** The point nearest the middle of each cell of a grid, if it is near enough for thumbnails not to overlap. */
  #chooseThumbnails() {
    if (!this.#points) return;
    const [xOf, yOf] = this.#projection(), { clientWidth, clientHeight } = this.#canvas, nearest = new Map();
    for (let i = 0; $("#show-images").checked && i < this.#points.task.length; i++) {
      const x = xOf(i), y = yOf(i), off = Math.hypot((x % CELL) - CELL / 2, (y % CELL) - CELL / 2);
      if (x < 0 || y < 0 || x > clientWidth || y > clientHeight || off > (CELL - THUMBNAIL) / 2) continue;
      const cell = Math.floor(x / CELL) * 1000 + Math.floor(y / CELL);
      if (!(nearest.get(cell)?.off <= off)) nearest.set(cell, { i, off });
    }
    this.#thumbnails = [...nearest.values()].map(({ i }) => i);
    for (const task of this.#thumbnails.map((i) => this.#points.task[i]).filter((task) => !this.#images.has(task))) {
      this.#images.set(task, Object.assign(new Image(), { src: this.project.thumbnail(task), onload: () => this.#redraw() }));
    }
    this.#redraw();
  }

  #pointAt({ offsetX, offsetY }) {
    if (!this.#points) return -1;
    const [xOf, yOf] = this.#projection(), under = (i) => Math.max(Math.abs(xOf(i) - offsetX), Math.abs(yOf(i) - offsetY));
    let best = -1, least = 12;
    for (let i = 0; i < this.#points.task.length; i++) if (under(i) < least) [best, least] = [i, under(i)];
    return this.#thumbnails.find((i) => under(i) < THUMBNAIL / 2) ?? best;
  }

  #hover(event) {
    const i = this.#pointAt(event), tip = $("#map-tip"), points = this.#points;
    tip.hidden = i < 0;
    this.#canvas.style.cursor = i < 0 ? "" : "pointer";
    if (i < 0) return;
    const score = points.by_person[i] ? "by a person" : points.score[i] !== null && percent(points.score[i]);
    const lines = [`Task ${points.task[i]}`, points.label_names[points.label[i]], score, points.domain_names[points.domain[i]]];
    fill(tip, el("img", { src: this.project.thumbnail(points.task[i]), alt: "" }), lines.filter(Boolean).join(" · "));
    const flip = event.offsetX > this.#canvas.clientWidth - 170;
    Object.assign(tip.style, { left: `${event.offsetX + (flip ? -156 : 16)}px`, top: `${Math.max(event.offsetY - 150, 0)}px` });
  }
}

/** Whether a line from the point to the left crosses the outline an odd number of times. */
function isInside(x, y, corners) {
  let inside = false;
  for (let i = 0, j = corners.length - 1; i < corners.length; j = i++) {
    const one = corners[i], other = corners[j];
    if (one[1] > y !== other[1] > y && x > one[0] + ((y - one[1]) * (other[0] - one[0])) / (other[1] - one[1])) inside = !inside;
  }
  return inside;
}

/** The offsets of a disc's pixels from its centre, in a buffer of that width. */
function disc(radius, width) {
  const offsets = [], reach = Math.floor(radius);
  for (let y = -reach; y <= reach; y++) for (let x = -reach; x <= reach; x++) if (Math.hypot(x, y) <= radius) offsets.push(y * width + x);
  return offsets;
}
