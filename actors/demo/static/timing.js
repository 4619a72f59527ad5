export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

// Runs `work` one call at a time, so that an old answer never overtakes a new one. Calls that come
// meanwhile share the next run. So each caller gets a run that began after it called.
export function oneAtATime(work) {
  let latest = Promise.resolve();
  let next = null;
  function begin() {
    next = null;
    return work();
  }
  return () => {
    next ??= latest = latest.then(begin, begin);
    return next;
  };
}
