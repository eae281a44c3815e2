import { $, bar, button, count, el, hint, percent, render, table } from "./dom.js";

const SHOWN_FINDINGS = 3;
const SHOWN_IN_A_GROUP = 3;

const NOT_YET = "Shown once the first images have been read.";
const heading = (text) => el("h3", {}, text);

export function showInsights(insights, project) {
  const { accuracy, reviewed, changed, confusions = [], curve = [], advice, classes = [] } = insights ?? {};
  render($("#accuracy"), [accuracy, reviewed, changed, confusions, insights?.open_tasks], () => [
    heading("Estimated accuracy of the pre-annotations"),
    accuracy && el("div", { class: "figure" }, percent(accuracy.value)),
    hint(accuracy
      ? `Likely ${percent(accuracy.low)} to ${percent(accuracy.high)}, going by their scores. Only an audit gives a guarantee.`
      : insights?.open_tasks === 0
        ? "There are none: every image has been labelled."
        : "Known once experts have labelled some picks."),
    reviewed > 0 && el("p", {}, `Annotators changed ${count(changed)} of the ${count(reviewed)} that they reviewed.`),
    confusions.length > 0 && [
      heading("Confusions among the examples"),
      el("div", { class: "scroll short" }, table(["Labelled, and taken for", "Times", ""], confusions.map(({ labelled, voted, count: times, tasks }) => [
        `${labelled} → ${voted}`,
        count(times),
        tasks.length > 0 && button("Open", () => project.openInGrid(`Labelled ${labelled}, and taken for ${voted}`, tasks)),
      ]))),
    ],
  ]);
  render($("#curve"), [curve, advice], () => [
    heading("The whole set's estimate, as labels came in"),
    curve.length > 1 ? [chart(curve), el("p", {}, advice)] : hint("Too few labels to say."),
  ]);
  render($("#classes"), classes, () => {
    const most = Math.max(1, ...classes.map(({ people, model }) => people + model));
    const rows = classes.map(({ name, people, model }) => [name, count(people), count(model), bar(people / most, model / most)]);
    return [heading("Classes"), rows.length ? el("div", { class: "scroll" }, table(["Class", "People", "Model", ""], rows)) : hint(NOT_YET)];
  });
  const { suspects = [], disputed = [], duplicates = [], duplicate_tasks, outliers = [] } = insights ?? {};
  render($("#findings"), [suspects, disputed, duplicates, outliers, !insights], () => (!insights ? [heading("Worth a second look"), hint(NOT_YET)] : [
    findings("Labels that look wrong", suspects, project),
    findings("Experts disagree", disputed, project),
    findings(duplicate_tasks ? `Near-duplicates (${count(duplicate_tasks)} surplus)` : "Near-duplicates", duplicates, project),
    findings("Outliers", outliers, project),
  ]));
}

function findings(title, found, project) {
  const open = (some) => project.openInGrid(title, some.flatMap(({ tasks }) => tasks),
    Object.fromEntries(some.filter(({ tasks }) => tasks.length === 1).map(({ tasks, note }) => [tasks[0], note])));
  const link = (task) => el("a", { href: project.taskUrl(task), target: "_blank", title: `Task ${task}` },
    el("img", { loading: "lazy", src: project.thumbnail(task), alt: `Task ${task}` }));
  const figure = (one) => el("figure", {}, one.tasks.slice(0, SHOWN_IN_A_GROUP).map(link),
    el("figcaption", {}, one.tasks.length > 1 ? button(one.note, () => open([one]), { title: "Open them in the grid" }) : one.note));
  const list = (some) => el("div", { class: "findings" }, some.map(figure)), rest = found.slice(SHOWN_FINDINGS);
  return [
    el("div", { class: "toolbar" }, heading(title), found.length > 0 && button("Open in the grid", () => open(found), { "aria-label": `Open in the grid: ${title}` })),
    found.length ? list(found.slice(0, SHOWN_FINDINGS)) : hint("None found."),
    rest.length > 0 && el("details", {}, el("summary", { class: "hint" }, `${count(rest.length)} more`), list(rest)),
  ];
}

function chart(curve) {
  const [left, right, top, bottom] = [38, 305, 10, 150];
  const most = curve.at(-1)[0], lowest = Math.min(Math.floor(10 * Math.min(...curve.map(([, share]) => share))) / 10, 0.8);
  const x = (labels) => left + ((right - left) * labels) / most;
  const y = (share) => bottom - ((bottom - top) * (share - lowest)) / (1 - lowest);
  const description = curve.map(([labels, share]) => `${percent(share)} with ${labels} labels`).join(", ");
  return el("svg", { class: "chart", viewBox: "0 0 320 185", role: "img", "aria-label": description },
    [lowest, (1 + lowest) / 2, 1].flatMap((share) => [
      el("line", { x1: left, x2: right, y1: y(share), y2: y(share) }),
      el("text", { x: left - 6, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
    ]),
    el("polyline", { points: curve.map(([labels, share]) => `${x(labels)},${y(share)}`).join(" ") }),
    curve.map(([labels, share]) => el("circle", { cx: x(labels), cy: y(share), r: 2.5 })),
    [0, Math.round(most / 2), most].map((labels) => el("text", { x: x(labels), y: bottom + 15, "text-anchor": "middle" }, count(labels))),
    el("text", { x: (left + right) / 2, y: bottom + 31, "text-anchor": "middle" }, "labels"));
}
