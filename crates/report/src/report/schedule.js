// Draws the schedule of each core, and the worst job of the task that the reader picks. schedule.rs writes the data.
// A core's span is [begin, end, task], and a task's is [begin, end, state]. A job is [release, end], with no end if it
// was unfinished. `kept` has the stretches of time whose spans are all there.
{
  const data = JSON.parse(document.getElementById("schedule-data").textContent);
  const { cores, tasks, kept, states } = data;
  const ROW_HEIGHT = 34;
  const BAR = { top: 8, height: 18 };
  // Marks are left out of a row where they would be closer than this, in pixels. Misses never are.
  const CLOSEST_MARKS = 5;
  let picked = tasks[0];

  const colourOf = (task) => `hsl(${(task * 137.5 + 200) % 360} 55% 74%)`;
  const rows = () => [...cores, ...[picked, ...picked.delayers.map((task) => tasks[task])]];
  const isVisible = (time) => time >= view.left && time <= view.right;
  // The factors allow for the rounding of a difference. An unfinished job has missed a deadline that has just come.
  const isMissed = ({ deadline }, [release, end]) =>
    deadline !== null && (end === null ? data.to - release > deadline * 0.999999999 : end - release > deadline * 1.000000001);

  // A triangle whose tip touches the bar: from above for a release, and from below for a deadline.
  const mark = (colour, time, y, direction, size = 4) => {
    const x = view.xOf(time);
    view.context.fillStyle = colour;
    view.context.fill(new Path2D(`M${x} ${y}l${-size} ${-1.7 * size * direction}h${2 * size}z`));
  };

  const drawMarks = (own, top) => {
    const jobs = own.flatMap((task) => task.jobs.map((job) => ({ task, job, due: job[0] + (task.deadline ?? NaN) })));
    const shown = jobs.filter(({ job, due }) => isVisible(job[0]) || isVisible(due));
    const hasRoom = new Set(shown.map(({ job }) => job[0])).size * CLOSEST_MARKS < view.width;
    for (const { job, due } of hasRoom ? shown : []) {
      if (isVisible(job[0])) mark("#1c2330", job[0], top + BAR.top, 1);
      if (isVisible(due)) mark("#8a93a3", due, top + BAR.top + BAR.height, -1);
    }
    for (const { task, job, due } of shown) {
      if (isVisible(due) && isMissed(task, job)) mark("#d1001f", due, top + BAR.top + BAR.height, -1, 4.6);
    }
  };

  const drawCore = (core, top) => {
    const shown = core.spans.filter(([begin, end]) => end >= view.left && begin <= view.right);
    for (const [begin, end, task] of shown) view.bar(colourOf(task), begin, end, top + BAR.top, BAR.height, tasks[task].name);
    view.context.fillStyle = "#8a4b00";
    for (const [, end, task] of shown.length * CLOSEST_MARKS < view.width ? shown : []) {
      if (isVisible(end) && tasks[task].preemptions.has(end)) view.context.fillRect(view.xOf(end) - 1.5, top + BAR.top, 2, BAR.height);
    }
    drawMarks(core.tasks.map((task) => tasks[task]), top);
  };

  const drawTask = (task, top) => {
    for (const [begin, end, state] of task.spans) view.bar(STATE_COLOURS[states[state]], begin, end, top + BAR.top, BAR.height);
    drawMarks([task], top);
  };

  const draw = () => {
    const height = ROW_HEIGHT * rows().length;
    view.begin(height);
    const { AXIS_HEIGHT } = TimeView;
    view.bar("#fff6d6", ...picked.worst, AXIS_HEIGHT, height);
    [[0, data.from], ...kept].forEach(([, end], index) => {
      view.bar("#f1f2f4", end, kept[index]?.[0] ?? data.to, AXIS_HEIGHT, height, "not in this page; see --trace-from", "#5b6472");
    });
    rows().forEach((row, index) => {
      const top = AXIS_HEIGHT + ROW_HEIGHT * index;
      view.name(row.name, top + ROW_HEIGHT / 2);
      if (index === cores.length) view.context.fillRect(0, top - 1, view.canvas.clientWidth, 0.5);
      (index < cores.length ? drawCore : drawTask)(row, top);
    });
  };

  const spanAt = (time, y) => {
    const index = Math.floor(y / ROW_HEIGHT);
    const row = rows()[index];
    return { row, isCore: index < cores.length, span: row?.spans.find(([begin, end]) => begin <= time && time < end) };
  };

  const view = new TimeView(document.getElementById("schedule"), data, draw, (time, y) => {
    const { row, isCore, span } = spanAt(time, y);
    const what = span && (isCore ? tasks[span[2]].name : states[span[2]]);
    document.getElementById("schedule-pointed").textContent =
      span ? `${row.name}: ${what} from ${view.format(span[0])} to ${view.format(span[1])}` : "";
  });

  const pick = (task) => {
    picked = task;
    const [release, end] = task.worst;
    const item = (text) => Object.assign(document.createElement("li"), { textContent: text });
    document.getElementById("worst-job").textContent = task.story;
    document.getElementById("delays").replaceChildren(...task.delays.map(item));
    const length = end - release || (data.to - data.from) / 100;
    view.show(release - length / 4, 1.5 * length);
  };

  for (const task of tasks) {
    task.preemptions = new Set(task.spans.filter(([, , state]) => states[state] === "preempted").map(([begin]) => begin));
  }
  for (const button of document.querySelectorAll("button[data-task]")) {
    button.onclick = () => {
      pick(tasks[button.dataset.task]);
      document.getElementById("schedule-heading").scrollIntoView();
    };
  }
  addLegend("schedule-states", states);
  pick(picked);
}
