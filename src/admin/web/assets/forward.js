// Leads a browser from a loopback address to the panel's own host name, which the sign-in page gives it.
// Unlike a cookie, localStorage is not shared with other ports.
{
  const given = document.documentElement.dataset.panel;
  if (given) localStorage.setItem("panel", given);
  const name = localStorage.getItem("panel");
  if (name && !given) location.replace(Object.assign(new URL(location.href), { hostname: name }));
}
