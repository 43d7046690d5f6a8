// The part of a run that a canvas shows, with zooming, dragging and an axis of model time.
class TimeView {
  static NAME_WIDTH = 170;
  static AXIS_HEIGHT = 22;

  // `redraw` is called whenever the range changes, and `point` with the time and the height under the pointer.
  constructor(canvas, { from, to, unit }, redraw, point) {
    Object.assign(this, { canvas, from, to, unit, redraw, left: from, right: to, context: canvas.getContext("2d") });
    canvas.onwheel = (event) => {
      if (event.offsetX < TimeView.NAME_WIDTH) return;
      event.preventDefault();
      // Zoom so that the time under the pointer stays where it is.
      const time = this.timeOf(event.offsetX);
      const factor = 1.002 ** event.deltaY;
      this.show(time - (time - this.left) * factor, this.length * factor);
    };
    canvas.onpointermove = (event) => {
      if (event.buttons) this.show(this.left - (event.movementX / this.width) * this.length, this.length);
      point(this.timeOf(event.offsetX), event.offsetY - TimeView.AXIS_HEIGHT);
    };
    canvas.ondblclick = () => this.show(from, to - from);
    addEventListener("resize", redraw);
  }

  get width() { return this.canvas.clientWidth - TimeView.NAME_WIDTH; }
  get length() { return this.right - this.left; }
  xOf(time) { return TimeView.NAME_WIDTH + ((time - this.left) / this.length) * this.width; }
  timeOf(x) { return this.left + ((x - TimeView.NAME_WIDTH) / this.width) * this.length; }

  // Seconds get the prefix that suits `size`.
  format(time, size = time) {
    const prefixes = [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]];
    const [part, unit] = (this.unit === "s" && prefixes.find(([part]) => Math.abs(size) >= part)) || [1, this.unit];
    return `${Number((time / part).toPrecision(10))} ${unit}`.trim();
  }

  // Shows a range of time, kept within the run and long enough for a float to resolve.
  show(begin, length) {
    length = Math.min(Math.max(length, Math.abs(this.to) * 1e-12), this.to - this.from);
    this.left = Math.min(Math.max(begin, this.from), this.to - length);
    this.right = this.left + length;
    this.redraw();
  }

  // Clears the canvas, gives it room for rows of this height in all, and draws the axis.
  begin(rowsHeight) {
    const { canvas, context } = this;
    const height = TimeView.AXIS_HEIGHT + rowsHeight;
    canvas.style.height = `${height}px`;
    // Setting the size also resets the context.
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "12px system-ui, sans-serif";
    context.textBaseline = "middle";
    // The ticks are 1, 2 or 5 times a power of ten apart.
    const decade = 10 ** Math.floor(Math.log10(this.length / 4));
    const step = decade * ([1, 2, 5].find((factor) => this.length / (decade * factor) < 10) ?? 10);
    context.fillStyle = "#5b6472";
    for (let tick = 0; tick < 12; tick++) {
      const time = (Math.ceil(this.left / step) + tick) * step;
      context.fillRect(this.xOf(time), 4, 1, TimeView.AXIS_HEIGHT - 4);
      context.fillText(this.format(time, this.right), this.xOf(time) + 4, 10);
    }
    // Tests read the visible range from here.
    canvas.dataset.view = `${this.left} ${this.right}`;
  }

  // Draws the visible part of a bar, and its label if that fits.
  bar(colour, begin, end, y, height, label = "", labelColour = "#1c2330") {
    const x = Math.max(this.xOf(begin), TimeView.NAME_WIDTH);
    const width = Math.min(this.xOf(end), this.canvas.clientWidth) - x;
    if (width <= 0) return;
    this.context.fillStyle = colour;
    // A wide bar leaves a gap before the next. A very narrow one is widened so that it shows.
    this.context.fillRect(x, y, width > 5 ? width - 0.6 : Math.max(width, 0.3), height);
    if (label && width > 7 * label.length + 8) {
      this.context.fillStyle = labelColour;
      this.context.fillText(label, x + 4, y + height / 2);
    }
  }

  name(text, y) {
    this.context.fillStyle = "#1c2330";
    this.context.fillText(text, 0, y, TimeView.NAME_WIDTH - 8);
  }
}

const STATE_COLOURS = {
  running: "#00785a", firing: "#009e73", delayed: "#56b4e9", switching: "#5b6472", stalled: "#cc79a7",
  ready: "#f0e442", preempted: "#e69f00", blocked: "#d55e00", idle: "#dde1e7",
};

// Adds a swatch for each of these states to the element with this id.
function addLegend(id, states) {
  for (const state of states) {
    const swatch = document.createElement("i");
    swatch.style.background = STATE_COLOURS[state];
    const key = document.createElement("span");
    key.className = "key";
    key.append(swatch, state);
    document.getElementById(id).append(key);
  }
}
