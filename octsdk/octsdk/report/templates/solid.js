// The 3-D view: a few surfaces as meshes with the cysts between them, painted from back to front.
(() => {
  const canvas = document.getElementById("solid");
  if (!canvas) return;
  const pen = canvas.getContext("2d");
  const MESH = 40;
  const count = bscanCount - data.circles;
  const bm = data.names.indexOf("BM");
  const shown = [["ILM", 0.35], ["OPL-ONL", 0.25], ["BM", 0.9]].filter(([name]) => data.names.includes(name));
  const lines = data.lines ?? Array.from({ length: count }, (_, b) => [[0, b / count], [1, b / count]]);
  const ends = lines.slice(0, count).flat();
  const [xs, ys] = [0, 1].map((axis) => ends.map((end) => end[axis]));
  const centre = [xs, ys].map((values) => (Math.min(...values) + Math.max(...values)) / 2);
  const extent = Math.max(...[xs, ys].map((values) => Math.max(...values) - Math.min(...values)));
  let [turn, tilt] = [0.5, 1.1];

  function place(bscan, share, rowsAboveBm) {
    const [start, end] = lines[bscan];
    const [x, y] = [0, 1].map((axis) => (start[axis] + share * (end[axis] - start[axis]) - centre[axis]) / extent);
    return [x, y, (rowsAboveBm * (data.rowUm ?? 3.87)) / 1500 - 0.12];
  }

  function vertex(surface, bscan, step) {
    const column = Math.round((step * (data.columns - 1)) / MESH);
    const [point, floor] = [pointOf(bscan, surface, column), pointOf(bscan, bm, column)];
    return point && place(bscan, step / MESH, floor.row - point.row);
  }

  const stride = Math.ceil(count / MESH);
  const pieces = data.cysts.filter(([bscan]) => bscan < count).map((cyst) => ({ corners: [place(...cyst)], colour: data.fluidColour, alpha: 0.9 }));
  for (const [name, alpha] of shown) {
    const surface = data.names.indexOf(name);
    for (let bscan = 0; bscan < count - (data.radial ? 0 : stride); bscan += stride) {
      // A star closes on the far end of its first spoke.
      const beyond = (step) => (bscan + stride < count ? vertex(surface, bscan + stride, step) : vertex(surface, 0, MESH - step));
      for (let step = 0; step < MESH; step++) {
        const corners = [vertex(surface, bscan, step), vertex(surface, bscan, step + 1), beyond(step + 1), beyond(step)];
        if (corners.every(Boolean)) pieces.push({ corners, colour: data.colours[surface], alpha });
      }
    }
  }

  function project([x, y, z]) {
    const [across, near] = [x * Math.cos(turn) - y * Math.sin(turn), x * Math.sin(turn) + y * Math.cos(turn)];
    const size = 0.48 * canvas.width;
    const down = near * Math.cos(tilt) - z * Math.sin(tilt);
    return [canvas.width / 2 + size * across, canvas.height / 2 + size * down, near * Math.sin(tilt) + z * Math.cos(tilt)];
  }

  function draw() {
    pen.clearRect(0, 0, canvas.width, canvas.height);
    const projected = pieces.map((piece) => ({ ...piece, corners: piece.corners.map(project) }));
    for (const { corners, colour, alpha } of projected.sort((a, b) => a.corners[0][2] - b.corners[0][2])) {
      pen.globalAlpha = alpha;
      pen.fillStyle = pen.strokeStyle = colour;
      pen.beginPath();
      if (corners.length === 1) pen.rect(corners[0][0] - 1, corners[0][1] - 1, 2, 2);
      else corners.forEach(([x, y]) => pen.lineTo(x, y));
      pen.fill();
      pen.stroke();
    }
    pen.globalAlpha = 1;
    pen.font = "16px system-ui, sans-serif";
    [...shown.map(([name]) => [name, data.colours[data.names.indexOf(name)]]), ["fluid", data.fluidColour]].forEach(([name, colour], line) => {
      pen.fillStyle = colour;
      pen.fillText(name, 16, 28 + 22 * line);
    });
  }

  function rotate(across, down) {
    turn -= across / 200;
    tilt = Math.min(Math.max(tilt - down / 200, 0), Math.PI);
    draw();
  }

  canvas.addEventListener("pointermove", (event) => event.buttons && rotate(event.movementX, event.movementY));
  canvas.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] }[event.key];
    if (!step) return;
    event.preventDefault();
    rotate(...step);
  });
  draw();
})();
