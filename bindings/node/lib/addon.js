'use strict'

/** @returns {import('./native').Addon} */
function load() {
  const path = `${__dirname}/../addon/tierce.node`
  try {
    return require(path)
  } catch (cause) {
    throw new Error(
      `Tierce cannot load its addon on ${process.platform} ${process.arch}. It needs Linux with ` +
        'glibc, a package that was built for this system, and no bundling. ' +
        `Installing from the git URL builds one. ${String(cause).split('\n')[0]}`,
      { cause },
    )
  }
}

module.exports = load()
