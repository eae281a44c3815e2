import { $, count, el, hint, percent, render, table } from "./dom.js";

function pace({ labels, seconds }) {
  if (labels === 0) return "none";
  return seconds === null ? count(labels) : `${count(labels)}, at ${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
}

export function showPeople(people) {
  render($("#people"), people, () => {
    const rows = people.map(({ name, in_editor, in_grid, suggestions, changed, expected, compared, agreed }) => [
      name,
      pace(in_editor),
      pace(in_grid),
      suggestions ? `${count(changed)} of ${count(suggestions)}` : "none seen",
      suggestions ? `about ${count(Math.round(expected))}` : "",
      compared ? `${percent(agreed / compared)} of ${count(compared)}` : "no task in common",
    ]);
    if (rows.length === 0) return [hint("Nobody has labelled yet.")];
    return [
      el("div", { class: "scroll" }, table(["Person", "In Label Studio", "In the grid", "Suggestions changed", "Expected", "Agrees with others"], rows)),
      hint("Times are the median for one label. Far fewer changes than the scores expected can mean that suggestions are accepted unseen."),
    ];
  });
}
