// Numbers as text, and text as elements. Nothing in this page is ever parsed as HTML.

const SCALES = {
  nanoseconds: [[3.6e12, "h"], [1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]],
  bytes: [[1e12, "TB"], [1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]],
};
const COUNTS = [[1e9, "G"], [1e6, "M"], [1e3, "k"], [1, ""]];

function amount(value, unit) {
  if (!value) return "0";
  const scales = Object.hasOwn(SCALES, unit) ? SCALES[unit] : COUNTS;
  const [factor, suffix] = scales.find(([least]) => Math.abs(value) >= least) ?? scales.at(-1);
  return Number((value / factor).toPrecision(3)) + suffix;
}

const percent = (share) => `${(100 * share).toFixed(2)}%`;
const signedPercent = (share) => (share > 0 ? "+" : "") + percent(share);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const byId = (id) => document.getElementById(id);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function swatch(color) {
  const made = element("span");
  made.className = "swatch";
  made.style.background = color;
  return made;
}
