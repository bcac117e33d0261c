// Counts and their measures. The formulas are those of analysis/confusion.py and metrics.py.

/** Groups of classes: those at one level of the code, or the values of one subclass. */
class Level {
  constructor({ name, codes, titles, ofClass }, noAnswer) {
    this.name = name;
    this.groups = codes.map((code, index) => ({
      level: this,
      index,
      code,
      title: titles[index],
      name: `${code} ${titles[index]}`.trim(),
      isNoAnswer: code === noAnswer,
      parent: null,
      children: [],
    }));
    this.ofClass = ofClass.map((index) => this.groups[index]);
  }

  find(code) {
    return this.groups.find((group) => group.code === code);
  }

  /** Make each group a child of the one that holds its classes at the level above. */
  placeBelow(above) {
    this.ofClass.forEach((group, index) => (group.parent = above.ofClass[index]));
    for (const group of this.groups) group.parent.children.push(group);
  }
}

/** A group and those above it, from the top down. */
function lineage(group) {
  return group ? [...lineage(group.parent), group] : [];
}

/** Whether a group is `outer` or lies below it. Without an outer group, every group does. */
function isWithin(group, outer) {
  return !outer || (group !== null && (group === outer || isWithin(group.parent, outer)));
}

/** A classifier's counts at a level. A cell has a `label`, a `predicted` group and a `count`. */
class Confusion {
  constructor(classifier, level) {
    const zeros = () => new Float64Array(level.groups.length);
    const classCount = level.ofClass.length;
    this.classifier = classifier;
    this.rows = level.groups.map(() => new Map());
    let cellNumber = 0;
    classifier.steps.forEach((step, index) => {
      cellNumber += step;
      const label = level.ofClass[Math.floor(cellNumber / classCount)];
      const predicted = level.ofClass[cellNumber % classCount];
      const row = this.rows[label.index];
      if (!row.has(predicted)) row.set(predicted, { label, predicted, count: 0 });
      row.get(predicted).count += classifier.counts[index];
    });
    const cells = this.rows.flatMap((row) => [...row.values()]);
    this.errors = cells.filter((cell) => cell.label !== cell.predicted);

    const totals = (summed, side, value) => {
      const sums = zeros();
      for (const cell of summed) sums[cell[side].index] += value(cell);
      return sums;
    };
    this.labelled = totals(cells, "label", (cell) => cell.count);
    this.predicted = totals(cells, "predicted", (cell) => cell.count);
    this.missed = totals(this.errors, "label", (cell) => cell.count);
    this.wronglyPredicted = totals(this.errors, "predicted", (cell) => cell.count);
    this.rawBeliefs = totals(cells, "predicted", (cell) => this.rawBelief(cell));
    this.rawImpacts = totals(this.errors, "label", (cell) => this.rawImpact(cell));

    this.auto = zeros();
    this.autoRight = zeros();
    classifier.auto?.forEach((count, index) => {
      this.auto[level.ofClass[index].index] += count;
      this.autoRight[level.ofClass[index].index] += classifier.autoRight[index];
    });
  }

  cell(label, predicted) {
    return this.rows[label.index].get(predicted) ?? { label, predicted, count: 0 };
  }

  right(group) {
    return this.cell(group, group).count;
  }

  precision(group) {
    return this.right(group) / this.predicted[group.index];
  }

  recall(group) {
    return this.right(group) / this.labelled[group.index];
  }

  /** A cell's share of the records with its label. */
  rawBelief(cell) {
    return cell.count && cell.count / this.labelled[cell.label.index];
  }

  belief(cell) {
    return cell.count && this.rawBelief(cell) / this.rawBeliefs[cell.predicted.index];
  }

  /** A cell's share of the times that its prediction was wrong. */
  rawImpact(cell) {
    if (cell.label === cell.predicted) return 0;
    return cell.count && cell.count / this.wronglyPredicted[cell.predicted.index];
  }

  impact(cell) {
    return this.rawImpact(cell) && this.rawImpact(cell) / this.rawImpacts[cell.label.index];
  }

  /** The confused pairs of groups, the most errors first. A pair's `cell` is its larger one. */
  get pairs() {
    if (this.rankedPairs) return this.rankedPairs;
    const pairs = [];
    for (const cell of this.errors) {
      const mirror = this.cell(cell.predicted, cell.label);
      const lead = cell.count - mirror.count || mirror.label.index - cell.label.index;
      if (lead > 0 && !cell.predicted.isNoAnswer) {
        pairs.push({ cell, mirror, count: cell.count + mirror.count });
      }
    }
    this.rankedPairs = pairs.sort((a, b) => b.count - a.count);
    return pairs;
  }
}

/** The ends of Wilson's 95% interval for a share. */
function wilson(right, total) {
  const z = 1.959964;
  const reach = z * Math.sqrt((right * (total - right)) / total + z ** 2 / 4);
  return [-reach, reach].map((side) => Math.max(0, right + z ** 2 / 2 + side) / (total + z ** 2));
}
