import assert from "node:assert/strict";
import { test } from "node:test";
import { Camera } from "#static/graph/camera.js";
import { NODE } from "#static/graph/layout.js";

/** Within its margins of 20, the pane is 400 by 200. */
function cameraOn(width, height, view = {}) {
  const camera = new Camera();
  Object.assign(camera, { pane: { width: 440, height: 240 }, drawing: { width, height } });
  camera.moveTo(view);
  return camera;
}

test("a drawing that fits is centred, and leaves the wheel to the page", () => {
  const camera = cameraOn(300, 100);
  assert.equal(camera.panBy(50, 50), false);
  assert.deepEqual(camera.view.value, { x: 150, y: 50, scale: 1 });
});

test("a drag moves the drawing by as many pixels at any scale", () => {
  const camera = cameraOn(2000, 2000, { x: 1000, y: 1000, scale: 0.5 });
  assert.equal(camera.panBy(10, -30), true);
  assert.deepEqual(camera.view.value, { x: 1020, y: 940, scale: 0.5 });
  assert.deepEqual(camera.sight(), { left: 580, right: 1460, top: 700, bottom: 1180 });
});

test("it stops a margin past the end, and sideways on the outermost node", () => {
  const camera = cameraOn(2000, 2000, { x: -9999, y: 9999 });
  assert.equal(camera.sight().bottom, 2020);
  assert.equal(camera.view.value.x, NODE.width / 2);
  assert.equal(camera.panBy(0, 80), false);
});

test("zooming keeps the point under the pointer, also at the limit", () => {
  const camera = cameraOn(2000, 2000, { x: 1000, y: 1000 });
  camera.zoomBy(10, 100, -40); // on (1100, 960)
  assert.deepEqual(camera.view.value, { x: 1050, y: 980, scale: 2 });
});

test("showing everything shrinks a drawing, within reason, and never enlarges it", () => {
  const fitted = (width, height) => {
    const camera = cameraOn(width, height);
    camera.fit();
    return camera.view.value.scale;
  };
  assert.deepEqual([fitted(800, 800), fitted(800, 100), fitted(50, 50)], [0.25, 0.5, 1]);
  assert.equal(fitted(100, 1e6), 0.08);
});

test("the first view of a wide drawing stays readable", () => {
  const camera = cameraOn(4000, 4000);
  camera.frame({ x: 700, y: 900 });
  assert.deepEqual(camera.view.value, { x: 700, y: 900, scale: 0.8 });
});

test("it goes to a node only if that is out of sight or too small to read", () => {
  const revealed = (y, scale) => {
    const camera = cameraOn(2000, 2000, { x: 1000, y: 1000, scale });
    camera.reveal({ x: 1010, y, width: 112, height: 36 });
    return camera.view.value;
  };
  assert.deepEqual(revealed(1040, 1), { x: 1000, y: 1000, scale: 1 });
  assert.deepEqual(revealed(1500, 1), { x: 1010, y: 1500, scale: 1 });
  assert.deepEqual(revealed(1040, 0.3), { x: 1010, y: 1040, scale: 0.8 });
});
