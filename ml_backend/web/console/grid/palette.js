// The classes, as buttons, as the keys 1 to 0, and by typing a name.

import { $, button, el, fill } from "../dom.js";

const KEYS = "1234567890";
// Buttons at a time. Typing narrows them down.
const MOST_SHOWN = 200;

export class Palette {
  /** `assign` is given a control, a class and whether Shift was held. */
  constructor(controls, assign, leaveOut) {
    this.classes = controls.flatMap((control) => [...control.classes, ...(control.multiple ? [""] : [])].map((name) => ({ control, name })));
    Object.assign(this, { assign, leaveOut, headings: controls.length > 1 });
    const input = $("#find-class");
    input.hidden = this.classes.length <= KEYS.length;
    input.addEventListener("input", () => this.#draw());
    input.addEventListener("keydown", (event) => {
      if (!["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      event.stopPropagation();
      const [best] = event.key === "Enter" && input.value.trim() ? this.#matches() : [];
      input.value = "";
      input.blur();
      this.#draw();
      if (best) assign(best.control, best.name, event.shiftKey);
    });
    this.#draw();
  }

  pressDigit(digit, withShift) {
    const found = this.classes[KEYS.indexOf(digit)];
    if (found) this.assign(found.control, found.name, withShift);
  }

  /** Whole names first, then beginnings. */
  #matches() {
    const typed = $("#find-class").value.trim().toLowerCase(), text = ({ name }) => (name || "none of these").toLowerCase();
    const rank = (one) => (text(one) === typed ? 0 : text(one).startsWith(typed) ? 1 : 2);
    return this.classes.filter((one) => text(one).includes(typed)).sort((one, other) => rank(one) - rank(other));
  }

  #draw() {
    const shown = this.#matches().slice(0, MOST_SHOWN);
    fill($("#class-buttons"), shown.map((one, place) => [
      this.headings && one.control !== shown[place - 1]?.control && el("h3", {}, one.control.name),
      button([el("kbd", { "aria-hidden": true }, KEYS[this.classes.indexOf(one)]), one.name || "None of these"], (event) => this.assign(one.control, one.name, event.shiftKey)),
    ]), button([el("kbd", { "aria-hidden": true }, "X"), el("i", {}, "Cannot tell: leave out")], () => this.leaveOut()));
  }
}
