"use strict";
// Draws each ".turn" figure's rows on its canvas, and lets the reader turn them.
// Names from the data reach the page through textContent and fillText alone.

function turnable(figure) {
  const scene = JSON.parse(figure.querySelector("script").textContent);
  const canvas = figure.querySelector("canvas");
  const pen = canvas.getContext("2d");
  const home = { yaw: -0.55, pitch: 0.38, zoom: 1 };
  const view = { ...home };
  const count = scene.classOf.length;
  const dot = Math.min(5, Math.max(1.5, 16 / count ** 0.27));
  const reach = Math.max(1, ...scene.points.map((point) => Math.hypot(...point)));
  let chosen = null;
  let waiting = false;

  function camera(width, height) {
    const [cy, sy] = [Math.cos(view.yaw), Math.sin(view.yaw)];
    const [cp, sp] = [Math.cos(view.pitch), Math.sin(view.pitch)];
    const scale = (view.zoom * 0.46 * Math.min(width, height)) / reach;
    return ([x, y, z]) => {
      const away = x * sy + y * cy;
      const across = width / 2 + scale * (x * cy - y * sy);
      return [across, height / 2 - scale * (z * cp + away * sp), away * cp - z * sp];
    };
  }

  function drawAxes(see) {
    pen.strokeStyle = "#aab3bd";
    scene.titles.forEach((_, axis) => {
      pen.beginPath();
      pen.moveTo(...see(axisEnd(axis, -1)));
      pen.lineTo(...see(axisEnd(axis, 1)));
      pen.stroke();
    });
  }

  function axisEnd(axis, side) {
    return [0, 1, 2].map((other) => (other === axis ? side * reach : 0));
  }

  function drawRows(see) {
    const rows = scene.points.map((point, row) => [...see(point), scene.classOf[row]]);
    for (const [x, y, , k] of rows.sort((a, b) => b[2] - a[2])) {
      pen.globalAlpha = chosen === null || chosen === k ? 0.75 : 0.06;
      pen.fillStyle = scene.classes[k].colour;
      pen.beginPath();
      pen.arc(x, y, dot, 0, 2 * Math.PI);
      pen.fill();
    }
    pen.globalAlpha = 1;
  }

  function drawNames(see, width) {
    const taken = [];
    const tag = (text, [across, y], colour) => {
      const half = pen.measureText(text).width / 2 + 4;
      const x = Math.max(half, Math.min(width - half, across));
      if (taken.some(([u, v, w]) => Math.abs(u - x) < w + half && Math.abs(v - y) < 19)) return;
      taken.push([x, y, half]);
      pen.fillStyle = "rgba(255, 255, 255, 0.88)";
      pen.fillRect(x - half, y - 9, 2 * half, 18);
      if (colour) {
        pen.strokeStyle = colour;
        pen.strokeRect(x - half, y - 9, 2 * half, 18);
      }
      pen.fillStyle = colour ? "#1f2933" : "#66727f";
      pen.fillText(text, x, y + 1);
    };
    pen.font = "12px system-ui, sans-serif";
    pen.textAlign = "center";
    pen.textBaseline = "middle";
    scene.classes.forEach(({ name, mean, colour }, k) => {
      const named = chosen === null ? scene.classes.length <= 30 : chosen === k;
      if (named) tag(name.length > 24 ? `${name.slice(0, 23)}\u2026` : name, see(mean), colour);
    });
    scene.titles.forEach((title, axis) => tag(title, see(axisEnd(axis, 1))));
  }

  function draw() {
    waiting = false;
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const see = camera(width, height);
    drawAxes(see);
    drawRows(see);
    drawNames(see, width);
  }

  function move(yaw, pitch, zoom = 1) {
    view.yaw += yaw;
    view.pitch = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, view.pitch + pitch));
    view.zoom = Math.max(0.5, Math.min(30, view.zoom * zoom));
    if (!waiting) requestAnimationFrame(draw);
    waiting = true;
  }

  const actions = {
    ArrowLeft: () => move(-0.1, 0),
    ArrowRight: () => move(0.1, 0),
    ArrowUp: () => move(0, -0.1),
    ArrowDown: () => move(0, 0.1),
    "+": () => move(0, 0, 1.25),
    "-": () => move(0, 0, 0.8),
    Home: () => {
      Object.assign(view, home);
      move(0, 0);
    },
  };
  canvas.addEventListener("keydown", (event) => {
    if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  });
  for (const button of figure.querySelectorAll("button[data-key]")) {
    button.addEventListener("click", actions[button.dataset.key]);
  }

  let last = null;
  canvas.addEventListener("pointerdown", (event) => {
    last = event;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (last?.pointerId !== event.pointerId) return;
    move((event.clientX - last.clientX) / 150, (event.clientY - last.clientY) / 150);
    last = event;
  });
  canvas.addEventListener("lostpointercapture", () => (last = null));

  const legend = scene.classes.map(({ name, colour }, k) => {
    const button = document.createElement("button");
    button.textContent = button.title = name;
    button.style.setProperty("--colour", colour);
    button.setAttribute("aria-pressed", false);
    button.addEventListener("click", () => {
      chosen = chosen === k ? null : k;
      legend.forEach((other, j) => other.setAttribute("aria-pressed", j === chosen));
      move(0, 0);
    });
    figure.querySelector(".legend").append(button);
    return button;
  });

  new ResizeObserver(draw).observe(canvas);
}

document.querySelectorAll(".turn").forEach(turnable);
