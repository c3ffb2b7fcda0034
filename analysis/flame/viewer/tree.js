// A call tree as columns. Node 0 is the root, and a parent comes before its children.
// No walk recurses, since stacks can be thousands of frames deep.

class CallTree {
  // `own` has a column for each side, and `weights` says how much each counts for in the widths.
  constructor(parent, name, own, weights) {
    Object.assign(this, { parent, name, own, weights });
    this.size = parent.length;
    this.total = own.map((column) => this.#summedUp(column));
    this.ownWidth = Float64Array.from(parent, (_, node) =>
      own.reduce((sum, column, side) => sum + Math.abs(column[node]) * weights[side], 0));
    this.width = this.#summedUp(this.ownWidth);
    this.#layOut();
  }

  #summedUp(values) {
    const sums = Float64Array.from(values);
    for (let node = this.size - 1; node > 0; node--) sums[this.parent[node]] += sums[node];
    return sums;
  }

  // Siblings stand widest first, from their parent's left edge.
  #layOut() {
    const { parent, width } = this;
    this.left = new Float64Array(this.size);
    this.depth = new Int32Array(this.size);
    const filled = new Float64Array(this.size);
    const widestFirst = Int32Array.from(parent.keys()).sort((a, b) => width[b] - width[a] || a - b);
    for (const node of widestFirst.subarray(1)) {
      this.left[node] = this.left[parent[node]] + filled[parent[node]];
      filled[parent[node]] += width[node];
      this.depth[node] = this.depth[parent[node]] + 1;
    }
  }

  // The nodes whose name passes the test and that have no such node above them.
  outermost(test) {
    const within = new Uint8Array(this.size);
    const found = [];
    for (let node = 1; node < this.size; node++) {
      within[node] = within[this.parent[node]];
      if (!within[node] && test(this.name[node])) {
        within[node] = 1;
        found.push(node);
      }
    }
    return found;
  }

  // All the calls of one function as one, with what it calls below it.
  calleesOf(name) {
    const grown = new GrowingTree(this);
    const copies = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      const above = copies[this.parent[node]];
      if (above || this.name[node] === name) {
        copies[node] = grown.child(above, this.name[node]);
        grown.add(copies[node], this.own, node);
      }
    }
    return grown.finish();
  }

  // The same, with its callers below it.
  callersOf(name) {
    const grown = new GrowingTree(this);
    for (const call of this.outermost((each) => each === name)) {
      let copy = 0;
      for (let node = call; node; node = this.parent[node]) {
        copy = grown.child(copy, this.name[node]);
      }
      grown.add(copy, this.total, call);
    }
    return grown.finish();
  }
}

class GrowingTree {
  parent = [0];
  name = [-1];
  #nodes = new Map();

  constructor(model) {
    this.own = model.own.map(() => [0]);
    this.weights = model.weights;
  }

  child(parent, name) {
    const key = parent * 2 ** 26 + name;
    if (!this.#nodes.has(key)) {
      this.#nodes.set(key, this.parent.length);
      this.parent.push(parent);
      this.name.push(name);
      for (const column of this.own) column.push(0);
    }
    return this.#nodes.get(key);
  }

  add(copy, columns, node) {
    columns.forEach((column, side) => (this.own[side][copy] += column[node]));
  }

  finish() {
    return new CallTree(this.parent, this.name, this.own, this.weights);
  }
}
