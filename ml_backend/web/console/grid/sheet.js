// One page of tiles, with what the reviewer has marked and changed on it.

import { button, el, fill, percent } from "../dom.js";

// A tile shows no more of its task's images. Enlarging it shows all.
const MOST_IMAGES = 4;

export const spelled = (labels) => Object.values(labels).map((label) => label.join(", ") || "none of these").join("; ");
const imagesOf = ({ images }, most = images) => [...Array(Math.min(images, most)).keys()];

export function pictures(urlOf, tile, most) {
  return el("div", { class: "pictures" }, imagesOf(tile, most).map((position) => el("img", { src: urlOf(tile.task, position), alt: "", draggable: false })));
}

export class Sheet {
  /** The tile that keys act on when none is marked. */
  current = null;
  seconds = 0;

  /** Its thumbnails start to load at once. `actions` has `enlarge`, `moreLike` and `changed`. */
  constructor(page, project, notes, actions) {
    Object.assign(this, { page, project, notes, actions });
    this.tiles = page.tiles.map((tile) => ({ ...tile, given: null, marked: false, leftOut: false, broken: false, inView: false }));
    const watcher = new IntersectionObserver((sightings) => {
      for (const { target } of sightings.filter((sighting) => sighting.isIntersecting)) this.tiles.find(({ element }) => element === target).inView = true;
    }, { threshold: 0.6, rootMargin: "0px 0px -50px" });
    const loads = this.tiles.map((tile) => {
      watcher.observe(this.#build(tile));
      return Promise.all([...tile.element.querySelectorAll("img")].map((image) => image.decode())).catch(() => {
        // What cannot be seen cannot be confirmed.
        Object.assign(tile, { broken: true, leftOut: true });
        this.#update([tile]);
      });
    });
    this.loaded = Promise.all(loads);
  }

  get width() {
    return Math.min(Math.max(...this.tiles.map(({ images }) => images)), MOST_IMAGES);
  }

  get marked() {
    return this.tiles.filter((tile) => tile.marked);
  }

  get kept() {
    return this.tiles.filter((tile) => !tile.leftOut);
  }

  /** The tiles whose labels a confirmation would save. */
  get toSave() {
    return this.kept.filter((tile) => tile.given || (!tile.by_person && spelled(tile.labels)));
  }

  point(tile, scroll = true) {
    this.current?.element.classList.remove("current");
    this.current?.element.setAttribute("tabindex", -1);
    (this.current = tile).element.classList.add("current");
    tile.element.tabIndex = 0;
    if (scroll) tile.element.scrollIntoView({ block: "nearest" });
    if (scroll || !document.activeElement.matches("input, select")) tile.element.focus({ preventScroll: true });
  }

  move(columns, rows) {
    const across = this.tiles.filter(({ element }) => element.offsetTop === this.tiles[0].element.offsetTop).length;
    const place = this.current ? this.tiles.indexOf(this.current) + columns + rows * across : 0;
    this.point(this.tiles[Math.min(Math.max(place, 0), this.tiles.length - 1)]);
  }

  toggleMark(tile = this.current) {
    if (!tile) return;
    tile.marked = !tile.marked;
    this.#update([tile]);
  }

  unmark() {
    this.#finish(this.marked);
  }

  /** In a multi-label control, or with `adding` in a taxonomy, the class is toggled. No name means "none of these". */
  assign(control, name, adding = false) {
    const tiles = this.#targets().filter((tile) => !tile.broken), labelOf = (tile) => (tile.given ?? tile.labels)[control.name] ?? [];
    const toggling = control.multiple || (adding && control.takes_several), allHave = tiles.every((tile) => labelOf(tile).includes(name));
    const noTicks = Object.fromEntries(this.project.controls.filter(({ multiple }) => multiple).map((one) => [one.name, []]));
    for (const tile of tiles) {
      const others = labelOf(tile).filter((one) => one !== name), removing = allHave && (control.multiple || others.length > 0);
      const label = !name ? [] : !toggling ? [name] : removing ? others : [...others, name];
      Object.assign(tile, { given: { ...noTicks, ...(tile.given ?? tile.labels), [control.name]: label }, leftOut: false });
    }
    const goesOn = this.page.blind && !toggling && this.marked.length === 0 && tiles.every((tile) => this.isAnswered(tile));
    this.#finish(tiles);
    if (goesOn) this.move(1, 0);
  }

  toggleLeftOut(tiles = this.#targets()) {
    const leaving = tiles.some((tile) => !tile.leftOut);
    for (const tile of tiles) tile.leftOut = leaving || tile.broken;
    this.#finish(tiles);
  }

  isAnswered(tile) {
    return this.project.controls.every(({ name }) => name in (tile.given ?? tile.labels));
  }

  confirmation() {
    return {
      given: Object.fromEntries(this.kept.filter((tile) => tile.given).map(({ task, given }) => [task, given])),
      left_out: this.tiles.filter((tile) => tile.leftOut).map(({ task }) => task),
      seconds: this.seconds,
    };
  }

  #targets() {
    return this.marked.length > 0 ? this.marked : [this.current].filter(Boolean);
  }

  #finish(tiles) {
    for (const tile of tiles) tile.marked = false;
    this.#update(tiles);
  }

  #build(tile) {
    const tool = (sign, label, action) => button(sign, (event) => (event.stopPropagation(), action()), { title: label, "aria-label": label, tabindex: -1 });
    tile.element = el("div", { class: "tile", role: "option", tabindex: tile === this.tiles[0] ? 0 : -1, "data-task": tile.task },
      pictures(this.project.thumbnail, tile, MOST_IMAGES), el("div", { class: "caption" }), el("div", { class: "tools" },
        tool("+", "Enlarge", () => this.actions.enlarge(tile)),
        !this.page.blind && tool("≈", "More like this", () => this.actions.moreLike(tile)),
        tool("×", "Leave out", () => this.toggleLeftOut([tile]))));
    tile.element.addEventListener("click", () => (this.point(tile, false), this.toggleMark(tile)));
    tile.element.addEventListener("dblclick", (event) => event.target.closest(".tools") || this.actions.enlarge(tile));
    tile.element.addEventListener("focus", () => this.current !== tile && this.point(tile, false));
    tile.element.addEventListener("pointermove", ({ pointerType }) => pointerType === "mouse" && this.current !== tile && this.point(tile, false));
    this.#draw(tile);
    return tile.element;
  }

  #update(tiles) {
    for (const tile of tiles) this.#draw(tile);
    this.actions.changed(this);
  }

  #draw(tile) {
    const { element, task, question, given, labels, by_person, score, leftOut, broken } = tile, shown = spelled(given ?? labels);
    const changed = given && (shown !== spelled(labels) || by_person), asHeading = this.page.of_class && spelled(labels) === this.page.of_class[1];
    const usual = [question, this.notes[task] ?? (asHeading ? "" : shown || (this.page.blind ? "" : "no label"))];
    const caption = broken ? ["cannot be shown"] : leftOut ? ["left out"] : changed ? [question, shown] : usual;
    // Where a tile had no caption, one is laid over the picture, so that the others stay in place.
    fill(element.querySelector(".caption"), caption.filter(Boolean).join(" · ")).classList.toggle("over", !usual.some(Boolean));
    element.classList.toggle("changed", Boolean(changed) && !leftOut);
    element.classList.toggle("left-out", leftOut);
    element.ariaSelected = tile.marked;
    element.title = element.ariaLabel = [`Task ${task}`, shown, !given && (by_person ? "by a person" : score && `${percent(score)} likely`), leftOut && "left out"]
      .filter(Boolean).join(", ");
  }
}
