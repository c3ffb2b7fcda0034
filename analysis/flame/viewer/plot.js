// The history: a line for each top function, broken where a period has no profiles.

const LINE_COLORS = [
  "#d9622b", "#2f7ed8", "#3a9c5c", "#a45cc4", "#c9a21a", "#1fa5a8", "#d6558c", "#7b8794",
];
const PLOT = { left: 52, right: 552, top: 8, bottom: 198 };

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(byId("plot").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function drawHistory({ step, starts, lines }, unit, onChoose) {
  if (starts.length < 2 || !lines.length) return;
  byId("history").hidden = false;
  const values = lines.flatMap((line) => line.values);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const [first, last] = [starts[0], starts.at(-1)];
  const x = (time) => PLOT.left + ((time - first) / (last - first)) * (PLOT.right - PLOT.left);
  const y = (value) => PLOT.bottom - ((value - low) / (high - low)) * (PLOT.bottom - PLOT.top);
  const when = (time) =>
    new Date(time).toISOString().slice(0, step % 864e5 ? 16 : 10).replace("T", " ");
  const text = (x, y, anchor, words) => shape("text", { x, y, "text-anchor": anchor }, words);

  const plot = byId("plot");
  for (const part of [0, 0.25, 0.5, 0.75, 1]) {
    const value = low + part * (high - low);
    plot.append(
      shape("line", { x1: PLOT.left, x2: PLOT.right, y1: y(value), y2: y(value) }),
      text(PLOT.left - 6, y(value) + 4, "end", amount(value, unit)),
    );
  }
  plot.append(
    text(PLOT.left, PLOT.bottom + 16, "start", when(first)),
    text(PLOT.right, PLOT.bottom + 16, "end", when(last)),
  );
  lines.forEach(({ name, values }, place) => {
    const color = LINE_COLORS[place];
    const path = starts.map((start, period) =>
      `${start - starts[period - 1] < 1.5 * step ? "L" : "M"}${x(start)} ${y(values[period])}`);
    plot.append(shape("path", { d: path.join(""), stroke: color }));
    starts.forEach((start, period) => {
      const tip = shape("title", {}, `${name}\n${when(start)}: ${amount(values[period], unit)}`);
      const dot = { cx: x(start), cy: y(values[period]), r: 2.2, fill: color };
      plot.append(shape("circle", dot, tip));
    });
    const entry = element("div", swatch(color), name);
    entry.onclick = () => onChoose(name);
    byId("legend").append(entry);
  });
}
