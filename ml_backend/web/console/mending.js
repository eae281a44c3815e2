import { $, count, el, onSubmit, render } from "./dom.js";

/** The steps that the status asks for: connecting again, naming a renamed class, keeping labels, and approving a price. */
export function setUpMending(project) {
  onSubmit($("#rename"), async () => {
    const chosen = [...$("#rename").querySelectorAll("select")].filter((select) => select.value);
    if (chosen.length === 0) throw new Error("Choose the new name of a class first.");
    await project.call("PATCH", "/settings", { renames: Object.fromEntries(chosen.map((s) => [s.dataset.old, s.value])) });
    await project.catchUp();
  });
  onSubmit($("#reconnect"), async () => void await project.call("POST", "/connect", {}));
  onSubmit($("#keep-labels"), async () => void await project.call("POST", "/keep-labels"));
  onSubmit($("#approve"), async ({ value }) => void await project.call("POST", `/approval?prompt=${value}`));
}

export function showMending(status, classesByControl) {
  $("#rename").hidden = status.unknown_classes.length === 0;
  render($("#rename div"), [status.unknown_classes, classesByControl], ([unknown]) => unknown.map(({ control, name, tasks }) =>
    el("label", {}, `"${name}" (${count(tasks)} labelled) is now called`, el("select", { "data-old": name },
      el("option", { value: "" }, "Choose a class"),
      (classesByControl[control] ?? []).map((value) => el("option", { value }, value))))));
  $("#keep-labels").hidden = !status.changed_images;
  $("#approve").hidden = !status.lmm?.held;
  $("#approve button").value = status.lmm?.prompt ?? "";
}
