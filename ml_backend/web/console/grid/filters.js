// What the reviewer has asked to see.

import { $, el, fill } from "../dom.js";

export class Filters {
  /** A "more like this" or a selection from the console: its title, its captions by task, and its part of the view. */
  focus = null;
  #form = $("#filters");
  #words = "";

  constructor(project, onChange) {
    const form = this.#form, { label, field, value, words } = form.elements;
    this.onChange = onChange;
    const option = (control, name) => el("option", { value: JSON.stringify([control.name, name]) },
      `${project.controls.length > 1 ? `${control.name}: ` : ""}${name || "None of these"}`);
    fill(label, el("option", { value: "" }, "Every class"),
      project.controls.map((control) => [...control.classes, ...(control.multiple ? [""] : [])].map((name) => option(control, name))));
    words.parentElement.hidden = !project.can_search;
    $("#filter-box").open = matchMedia("(min-width: 761px)").matches;
    matchMedia("(min-width: 761px)").addEventListener("change", () => ($("#filter-box").open = true));
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("change", ({ target }) => {
      if (target === field) value.value = "";
      value.parentElement.hidden = !field.value;
      fill($("#values"), (this.values?.[field.value] ?? []).map((text) => el("option", { value: text })));
      if (target === words && words.value.trim() !== this.#words) return this.search(null, words.value.trim());
      if (form.reportValidity()) onChange();
    });
    project.call("GET", "/fields").then((values) => {
      this.values = values;
      fill(field, el("option", { value: "" }, "Any"), Object.keys(values).map((name) => el("option", { value: name }, name)));
      field.parentElement.hidden = Object.keys(values).length === 0;
    }, () => {});
  }

  /** With neither, it goes back to the review. A search starts from all images, whoever labelled them. */
  search(focus, words = "") {
    const fields = this.#form.elements;
    [this.focus, this.#words, fields.words.value] = [focus, words, words];
    fields.source.value = focus || words ? "any" : "model";
    fields.label.value = "";
    this.onChange();
  }

  get title() {
    return this.focus?.title ?? (this.#words && `Most like "${this.#words}"`);
  }

  get view() {
    const { label, source, min_score, max_score, field, value, order } = this.#form.elements;
    return {
      ...this.focus?.view,
      words: this.#words,
      label: label.value ? JSON.parse(label.value) : null,
      source: source.value,
      min_score: min_score.value / 100,
      max_score: (max_score.value || 100) / 100,
      ...(field.value && value.value && { field: field.value, value: value.value }),
      surest_first: Boolean(order.value),
    };
  }

  get narrows() {
    const { label, source, min_score, max_score, field } = this.view;
    return Boolean(label || field || min_score > 0 || max_score < 1 || source !== "model" || this.title);
  }
}
