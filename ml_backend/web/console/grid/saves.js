// Following confirmed pages into Label Studio, which takes a few seconds each.

import { pause } from "../backend.js";
import { $, counted, el, render } from "../dom.js";
import { forManagers } from "../wording.js";

const POLL_MILLISECONDS = 1000;
const MOST_AT_ONCE = 200;

export class Saves {
  /** Whether the project is finished, and what waits for experts. */
  project = {};
  #pending = new Set();
  #problems = new Map();
  #trouble = null;
  #hasSaved = false;

  constructor(api) {
    this.api = api;
  }

  watch(pageId) {
    this.#pending.add(pageId);
    this.#hasSaved = true;
    this.#show();
  }

  async follow() {
    for (;; await pause(POLL_MILLISECONDS)) {
      if (!document.hidden) await this.update().catch((error) => (this.#trouble = error.message));
      this.#show();
    }
  }

  async update() {
    const { pages, ...project } = await this.api.call("POST", "/progress", [...this.#pending].slice(0, MOST_AT_ONCE));
    this.project = project;
    this.#trouble = pages.find(({ trouble }) => trouble)?.trouble;
    for (const { page, problems } of pages.filter(({ done }) => done)) {
      this.#pending.delete(page);
      for (const [task, cause] of Object.entries(problems)) this.#problems.set(task, cause);
    }
  }

  #show() {
    render($("#saving"), [this.#pending.size, this.#trouble, this.#hasSaved, [...this.#problems].reverse()], ([pending, trouble, hasSaved, problems]) => [
      pending > 0 && el("p", { class: trouble ? "warning" : "hint" }, trouble
        ? `${counted(pending, "page")} kept, to be saved as soon as possible. ${forManagers(trouble)}`
        : `Saving ${counted(pending, "page")}. You can go on, or close this tab.`),
      pending === 0 && hasSaved && el("p", { class: "good" }, "Label Studio is up to date."),
      problems.map(([task, cause]) => el("p", { class: "warning" },
        el("a", { href: `${this.api.url}?task=${task}`, target: "_blank" }, `Task ${task}`), ` was not saved: ${cause}.`)),
    ]);
  }
}
