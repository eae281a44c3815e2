// Going through the pages: showing one, fetching the next meanwhile, confirming and undoing.

import { pause } from "../backend.js";
import { $, button, count, counted, el, fill, hint } from "../dom.js";
import { Filters } from "./filters.js";
import { Sheet, pictures } from "./sheet.js";

const RETRY_MILLISECONDS = 1500;
// After this long with no click or key, the time is not counted as work, and the pages are no longer held.
const IDLE_SECONDS = 120;

export class Review {
  sheet = null;
  /** The page that was confirmed last. */
  #last = null;
  /** A promise of the next page, or of null. */
  #next = null;
  #nextSheet = null;
  #seen = new Set();
  /** Rises whenever the page on screen is replaced, so that a reply for an earlier one is dropped. */
  #turn = 0;
  #busy = false;
  #activeAt = Date.now();
  #requests = Promise.resolve();
  #tab = crypto.getRandomValues(new Uint32Array(2)).join("-");

  constructor(project, saves, enlarge) {
    Object.assign(this, { project, saves, enlarge });
    this.filters = new Filters(project, () => this.restart());
    for (const name of ["pointerdown", "pointermove", "keydown"]) addEventListener(name, () => (this.#activeAt = Date.now()));
    setInterval(() => this.sheet && this.#isActive && !document.hidden && (this.sheet.seconds += 0.1), 100);
    setInterval(() => this.#isActive && this.#hold(this.#held).catch(() => {}), 30_000);
    addEventListener("pagehide", () => this.#hold([], { keepalive: true }));
    addEventListener("beforeunload", (event) => this.#hasChanges && event.preventDefault());
  }

  restart() {
    if (this.#hasChanges && !confirm("Drop the changes on this page? They have not been confirmed.")) return;
    this.#seen = new Set();
    [this.sheet, this.#next, this.#nextSheet] = [null, null, null];
    this.#advance();
  }

  moreLike(tile) {
    if (tile && !this.sheet.page.blind) this.filters.search({ title: `Most like task ${tile.task}`, view: { like: tile.task } });
  }

  confirm = () => this.#act(this.sheet, async (sheet) => {
    await sheet.loaded;
    const unanswered = sheet.kept.filter((tile) => (sheet.page.blind || tile.given) && !sheet.isAnswered(tile));
    const unseen = sheet.kept.find((tile) => !tile.inView);
    if (sheet.marked.length > 0) throw new Error(`Give the ${counted(sheet.marked.length, "marked image")} a class first, or leave them out.`);
    if (unanswered.length > 0) throw (sheet.point(unanswered[0]), new Error(`Give the other ${counted(unanswered.length, "image")} a class first, or leave them out.`));
    if (unseen) return unseen.element.scrollIntoView({ block: "start" }), fill($("#complaint"), "There is more on this page. Confirm when you have seen it all.");
    await this.project.call("POST", `/pages/${sheet.page.id}/confirmation`, sheet.confirmation());
    this.saves.watch(sheet.page.id);
    this.#last = sheet;
    // In the plain review, what is saved drops out by itself, and may come back for a blind check.
    this.#leave(this.filters.narrows ? sheet.tiles : sheet.tiles.filter((tile) => tile.leftOut));
  });

  skip = () => this.#act(this.sheet, (sheet) => {
    if (!this.#hasChanges || confirm("Skip this page, and drop your changes on it?")) this.#leave(sheet.tiles);
  });

  undo = () => this.#act(this.#last, async (sheet) => {
    const id = await this.project.call("DELETE", `/pages/${sheet.page.id}/confirmation`);
    this.saves.watch(sheet.page.id);
    sheet.page.id = id;
    this.#turn++;
    [this.#last, this.#nextSheet, this.#next] = [null, this.sheet, Promise.resolve(this.sheet)];
    this.#show(sheet);
  });

  get #isActive() {
    return Date.now() - this.#activeAt < 1000 * IDLE_SECONDS;
  }

  get #hasChanges() {
    return Boolean(this.sheet?.tiles.some((tile) => tile.given));
  }

  get #held() {
    return [this.sheet, this.#nextSheet].filter(Boolean).map(({ page }) => page.id);
  }

  #hold(keep, options) {
    return this.project.call("POST", "/holds", { tab: this.#tab, keep }, options);
  }

  /** One at a time. A failure leaves the page as it is, to be tried again. */
  async #act(sheet, action) {
    if (!sheet || this.#busy) return;
    this.#busy = true;
    fill($("#complaint"));
    try {
      await action(sheet);
    } catch (error) {
      fill($("#complaint"), error.message);
    }
    this.#busy = false;
  }

  #leave(notAgain) {
    for (const { task } of notAgain) this.#seen.add(task);
    const lastClass = this.sheet.page.of_class;
    this.sheet = null;
    this.#advance(lastClass);
  }

  /** Requests go in turn, since each one ends the tab's hold on the pages that it does not name. */
  #fetch(lastClass) {
    const turn = this.#turn, request = this.#requests.then(async () => {
      const view = { ...this.filters.view, last_class: lastClass, seen: [...this.#seen] };
      const page = await this.project.call("POST", "/pages", { view, tab: this.#tab, keep: this.#held });
      const actions = { enlarge: this.enlarge, moreLike: (tile) => this.moreLike(tile), changed: () => this.#showCounts() };
      return turn === this.#turn ? (this.#nextSheet = new Sheet(page, this.project, this.filters.focus?.notes ?? {}, actions)) : null;
    });
    this.#requests = request.catch(() => {});
    return request;
  }

  async #advance(lastClass = null) {
    const waiting = this.#next;
    $("#tiles").ariaBusy = true;
    this.#showCounts();
    let sheet = await waiting, turn = waiting === this.#next ? ++this.#turn : NaN;
    for (; turn === this.#turn && !sheet?.tiles.length; await pause(sheet?.tiles.length ? 0 : RETRY_MILLISECONDS)) {
      try {
        sheet = document.hidden ? null : await this.#fetch(lastClass);
        if (sheet?.tiles.length === 0) this.#showEmpty(sheet.page.waiting_for);
      } catch (error) {
        if (turn === this.#turn) this.#showEmpty(el("span", { class: "error", role: "alert" }, `${error.message} Trying again…`));
      }
    }
    if (turn !== this.#turn) return;
    this.#nextSheet = null;
    this.#show(sheet);
    // Not before this page's thumbnails, which the next one's would compete with.
    this.#next = sheet.loaded.then(() => turn === this.#turn && this.#fetch(sheet.page.of_class)).catch(() => null);
  }

  #show(sheet) {
    const { blind, of_class, examples, left } = (this.sheet = sheet).page, name = of_class && (of_class[1] || "None of these");
    this.#showHeading(blind ? "Blind check" : this.filters.title || name || "Not labelled", left === null ? "" : `${count(left)} more after this page`);
    $("#advice").textContent = blind
      ? "The target's audit has drawn these. Give each its class, as if it had none."
      : `Mark any that ${name ? `are not ${name}` : "have the wrong label"}, give them their class, and confirm the page.`;
    fill($("#tiles"), sheet.tiles.map(({ element }) => element)).style.setProperty("--images", sheet.width);
    [$("#tiles").ariaBusy, $("#tiles").hidden, $("#empty").hidden] = [false, false, true];
    fill($("#examples"), examples.length > 0 && [el("h3", {}, `Examples of ${name}`), el("div", {}, examples.map((example) => {
      const picture = pictures(this.project.thumbnail, example, 2);
      picture.addEventListener("click", () => this.enlarge(example));
      return picture;
    }))]);
    scrollTo(0, 0);
    if (blind) sheet.point(sheet.tiles[0]);
    this.#showCounts();
  }

  #showEmpty(waitingFor) {
    const { done, picks, preannotated } = this.saves.project, narrows = this.filters.narrows, passed = this.#seen.size;
    const why = narrows ? "No more images match."
      : done ? "The data set is finished. No more labels are needed."
        : preannotated ? "No suggestion waits for review." : "There are no suggestions yet. They start once experts have labelled the picks.";
    this.#showHeading(this.filters.title || "Review", "");
    const content = waitingFor ? [el("p", {}, waitingFor)] : [
      el("p", {}, why),
      !narrows && picks > 0 && [hint(`Label Studio has ${counted(picks, "image")} to be labelled with no suggestion.`),
        el("a", { class: "button", href: this.project.url, target: "_blank", rel: "noreferrer" }, "Open Label Studio"), " "],
      !narrows && passed > 0 && button(`Show the ${count(passed)} that you passed over`, () => this.restart()),
    ];
    if (el("div", {}, content).textContent !== $("#empty").textContent) fill($("#empty"), content);
    [$("#tiles").hidden, $("#empty").hidden] = [true, false];
    for (const id of ["#tiles", "#examples", "#advice"]) fill($(id));
  }

  #showHeading(title, left) {
    [$("#heading").textContent, $("#left").textContent, $("#clear-search").hidden] = [title, left, !this.filters.title];
  }

  #showCounts() {
    const labels = this.sheet?.toSave.length;
    $("#confirm").textContent = labels ? `Confirm ${counted(labels, "label")}` : this.sheet && !this.sheet.page.blind ? "Next page" : "Confirm";
    [$("#confirm").disabled, $("#skip").disabled, $("#undo").disabled] = [!this.sheet, !this.sheet, !this.#last];
    if (this.sheet?.marked.length === 0) fill($("#complaint"));
  }
}
