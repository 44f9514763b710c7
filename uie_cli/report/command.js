// The command that applies the last edits file, quoted for the user's shell.

const DOWNLOAD_DIRECTORY_KEY = "download directory";
const WINDOWS_UNQUOTED_ARGUMENT = /^[\w.:\\/-]+$/;
// Python represents a byte of a file name that is not UTF-8 as one of these lone surrogates.
const UNDECODABLE_BYTE = /[\udc80-\udcff]/gu;

function quoteForPosix(argument) {
  if (/^[\w.:/@%+,-]+$/.test(argument)) return argument;
  const escaped = argument
    .replaceAll("'", "'\\''")
    .replace(UNDECODABLE_BYTE, byte => `'$'\\x${(byte.charCodeAt(0) & 0xff).toString(16)}''`);
  return `'${escaped}'`;
}

function quoteForCmd(argument) {
  if (WINDOWS_UNQUOTED_ARGUMENT.test(argument)) return argument;
  // cmd.exe expands %NAME% inside quotes, so each % goes outside them, escaped. Backslashes before
  // a closing quote are doubled, or they would escape it.
  return argument.split("%").map(part => `"${part.replace(/\\+$/, "$&$&")}"`).join("^%");
}

function quoteForPowerShell(argument) {
  if (WINDOWS_UNQUOTED_ARGUMENT.test(argument)) return argument;
  // Double quotes also work in cmd.exe. PowerShell treats typographic quotes like plain ones.
  if (!/[$`"“”„]/.test(argument)) return `"${argument}"`;
  return `'${argument.replace(/['‘’‚‛]/g, "$&$&")}'`;
}

function getDownloadDirectory() {
  return readStoredValue(DOWNLOAD_DIRECTORY_KEY) || report.command.downloadDirectory;
}

function setDownloadDirectory(text) {
  // Windows' "Copy as path" adds quotes.
  writeStoredValue(DOWNLOAD_DIRECTORY_KEY, text.trim().replace(/^"(.*)"$/, "$1"));
}

/** Return `[{shell, text}]`: one command, or two if cmd.exe and PowerShell need different quoting. */
function formatCommands(editsFilename) {
  const directory = getDownloadDirectory();
  const separator = report.command.isWindows && !directory.includes("/") ? "\\" : "/";
  const editsPath = directory.endsWith(separator) ? directory + editsFilename : directory + separator + editsFilename;
  const commandArguments = [...report.command.arguments, "--edits", editsPath];
  if (!report.command.isWindows) {
    return [{ shell: "a terminal", text: commandArguments.map(quoteForPosix).join(" ") }];
  }
  // Versions of PowerShell differ in how they pass on a quoted path that ends in a backslash.
  const windowsArguments = commandArguments.map(argument => argument.replace(/\\$/, "\\."));
  const cmdText = windowsArguments.map(quoteForCmd).join(" ");
  const powerShellText = windowsArguments.map(quoteForPowerShell).join(" ");
  if (cmdText === powerShellText) return [{ shell: "cmd.exe or PowerShell", text: cmdText }];
  return [{ shell: "cmd.exe", text: cmdText }, { shell: "PowerShell", text: powerShellText }];
}
