import { send } from "./backend.js";
import { $, el, hint, onSubmit } from "./dom.js";

function form(title, field, advice, action, onDone) {
  const element = el("form", {}, el("h2", {}, title), el("label", {}, field.label,
    el("input", { name: field.name, type: "password", autocomplete: field.autocomplete, required: "" })), hint(advice), el("button", {}, action), el("output"));
  onSubmit(element, async (_, fields) => {
    await send("POST", "session", { [field.name]: fields[field.name].value });
    onDone();
  });
  return element;
}

let asking = null;

/** Resolves once the person has logged in, or has closed a dialog that asks for a token only. The page keeps its state. */
export function logIn({ tokenOnly = false } = {}) {
  return (asking ??= new Promise((resolve) => {
    const close = () => dialog.close("done");
    const manager = form("Managers", { label: "Password", name: "password", autocomplete: "current-password" },
      "Whoever installed the backend has it.", "Log in", close);
    const annotator = form(tokenOnly ? "Review under your own name" : "Annotators", { label: "Label Studio token", name: "token", autocomplete: "off" },
      "Copy it from Account & Settings in Label Studio. Your labels are then saved under your name.", "Use token", close);
    const dialog = el("dialog", { id: "login", class: "card", closedby: "any", "aria-label": "Log in" }, !tokenOnly && manager, annotator);
    dialog.addEventListener("close", () => {
      if (!tokenOnly && dialog.returnValue !== "done") return dialog.showModal();
      dialog.remove();
      asking = null;
      resolve();
    });
    document.body.append(dialog);
    dialog.showModal();
  }));
}

export function setUpLogOut() {
  $("#log-out").addEventListener("click", async () => {
    await send("DELETE", "session");
    location.assign("./");
  });
}
