// Draws a call tree, root at the top. The canvas covers only the rows that are scrolled into view,
// and a frame too narrow to see is not drawn, so the work is bounded by the screen.

const ROW = 19;
const NARROWEST = 0.4;
const PADDING = 4;

class Graph {
  #canvas = byId("graph");
  #scroller = byId("scroller");
  #rows = []; // for each depth, the frames that are wide enough

  constructor(labelOf, colorOf) {
    Object.assign(this, { labelOf, colorOf });
    this.#scroller.addEventListener("scroll", () => this.paint());
    addEventListener("resize", () => this.show(this.tree, this.zoomed));
  }

  show(tree, zoomed = 0) {
    Object.assign(this, { tree, zoomed });
    const across = this.#scroller.clientWidth;
    const scale = across / (tree.width[zoomed] || 1);
    const within = new Uint8Array(tree.size);
    this.#rows = [];
    for (let node = zoomed; ; node = tree.parent[node]) {
      this.#rows[tree.depth[node]] = [{ node, x: 0, width: across }];
      if (!node) break;
    }
    within[zoomed] = 1;
    for (let node = zoomed + 1; node < tree.size; node++) {
      const width = tree.width[node] * scale;
      if (!within[tree.parent[node]] || width < NARROWEST) continue;
      within[node] = 1;
      const x = (tree.left[node] - tree.left[zoomed]) * scale;
      (this.#rows[tree.depth[node]] ??= []).push({ node, x, width });
    }
    byId("extent").style.height = `${this.#rows.length * ROW}px`;
    this.paint();
  }

  paint() {
    const { clientWidth, clientHeight, scrollTop } = this.#scroller;
    const canvas = this.#canvas;
    canvas.style.height = `${Math.min(clientHeight, this.#rows.length * ROW)}px`;
    canvas.width = clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    pen.textBaseline = "middle";

    const first = Math.floor(scrollTop / ROW);
    this.#rows.slice(first, first + clientHeight / ROW + 2).forEach((frames, place) => {
      const y = (first + place) * ROW - scrollTop;
      pen.globalAlpha = first + place < this.tree.depth[this.zoomed] ? 0.55 : 1;
      for (const { node, x, width } of frames) {
        pen.fillStyle = this.colorOf(this.tree, node);
        pen.fillRect(x, y, width > 3 ? width - 1 : width, ROW - 1);
        if (width < 28) continue;
        pen.fillStyle = "#14171c";
        const label = fitted(pen, this.labelOf(this.tree, node), width - 2 * PADDING);
        pen.fillText(label, x + PADDING, y + ROW / 2);
      }
    });
  }

  nodeAt({ offsetX, offsetY }) {
    const frames = this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW)];
    return frames?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.node;
  }
}

// A name's end says most, so it loses its qualifiers first, one at a time.
function fitted(pen, name, room) {
  const fits = (text) => text.length < room && pen.measureText(text).width <= room;
  let rest = name;
  while (!fits(rest)) {
    const qualifier = /^[^ ]*\/(?=.)|^.+?(\.|::)(?=[^.\]])/.exec(rest);
    if (!qualifier) break;
    rest = rest.slice(qualifier[0].length);
  }
  if (fits(rest)) return rest;
  let kept = Math.min(rest.length, Math.floor(room / 4));
  while (kept > 1 && !fits(`${rest.slice(0, kept)}…`)) kept--;
  return kept > 1 ? `${rest.slice(0, kept)}…` : "";
}
