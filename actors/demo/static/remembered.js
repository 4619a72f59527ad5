// Values that outlive a reload of this tab. If the browser has no room for one, it does not.

export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(name));
  } catch {
    return null;
  }
}

// Null forgets it.
export function remember(name, value) {
  try {
    sessionStorage.removeItem(name);
    if (value !== null) sessionStorage.setItem(name, JSON.stringify(value));
  } catch {
    // The page works without it.
  }
}
