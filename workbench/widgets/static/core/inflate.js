// Large answers travel deflated, as `topics/topic.py` leaves them.

/**
 * @param {BlobPart} bytes
 * @returns {Promise<unknown>} What their JSON stands for.
 */
export function inflate(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}
