// Every string reaches the page as a text node or an attribute, so no class name or model's words can become markup.

export const $ = (selector) => document.querySelector(selector);

export function el(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "line", "polyline", "circle", "text"].includes(tag);
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  const { style, ...others } = attributes;
  Object.assign(element.style, style);
  for (const [name, value] of Object.entries(others)) element.setAttribute(name, value);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const shown = new WeakMap();

/** Redraw only when the data has changed, so that polling keeps selections, focus and scroll positions. */
export function render(element, data, draw) {
  const key = JSON.stringify(data);
  if (shown.get(element) !== key) fill(element, ...draw(data));
  shown.set(element, key);
}

/** Run `action(button, fields)` on submit, and show what it returns or throws beside the form. */
export function onSubmit(form, action) {
  const output = form.querySelector("output");
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const button = event.submitter;
    button.disabled = true;
    fill(output, el("span", { class: "hint" }, "Working…"));
    try {
      fill(output, await action(button, form.elements));
    } catch (error) {
      fill(output, el("span", { class: "error", role: "alert" }, error.message));
    }
    button.disabled = false;
  });
}

/** A question for `onSubmit` to show. The form is submitted again by a button with that name and value. */
export const askFirst = (text, label, name, value = "") =>
  [el("p", { class: "notice" }, text), el("button", { name, value }, label)];

export function button(label, onClick, attributes = {}) {
  const element = el("button", { type: "button", class: "quiet", ...attributes }, label);
  element.addEventListener("click", onClick);
  return element;
}

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const count = (number) => number.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const hint = (text) => el("p", { class: "hint" }, text);
export const bar = (...shares) => el("div", { class: "bar" }, shares.map((s) => el("i", { style: { width: `${100 * s}%` } })));

export function table(headings, rows) {
  const row = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  return el("table", {}, row("th", headings), rows.map((cells) => row("td", cells)));
}

/** A failure of the whole page, with a way out of it. */
export function showFailure(error) {
  fill($("#offline"), error.message, " ", location.search && el("a", { href: location.pathname }, "All projects")).hidden = false;
}

export const isEdited = (input) => input.value !== input.defaultValue;

export async function saveSettings(project, form, changes) {
  await project.call("PATCH", "/settings", changes);
  // From here on the fields follow the stored settings again, which someone else may change.
  for (const input of form.querySelectorAll("input")) input.defaultValue = input.value;
  form.reset();
  return "Saved.";
}
