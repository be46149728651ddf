"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const bscanCount = data.images.length;
const codedRows = new DataView(Uint8Array.from(atob(data.rows), (letter) => letter.charCodeAt(0)).buffer);

/** A surface's place in one column, or null where there is no retina. */
function pointOf(bscan, surface, column) {
  const code = codedRows.getUint16(2 * ((bscan * data.names.length + surface) * data.columns + column), true);
  return code === 0xffff ? null : { row: (code & 0x7fff) / data.rowSteps, unsure: code >= 0x8000 };
}
