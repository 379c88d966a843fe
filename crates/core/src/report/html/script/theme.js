// The button that overrides the system's choice of light or dark.

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const announceTheme = () => dispatchEvent(new Event("themechange"));

systemIsDark.addEventListener("change", announceTheme);
document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const isDark = root.style.colorScheme ? root.style.colorScheme === "dark" : systemIsDark.matches;
  root.style.colorScheme = isDark ? "light" : "dark";
  announceTheme();
});
