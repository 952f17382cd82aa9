// ./dev lint installs ESLint outside the tree, and gives it to Node in NODE_PATH.
const js = require('@eslint/js')
const globals = require('globals')

const IN_BROWSER = 'src/server/admin/dashboard/**'

module.exports = [
  js.configs.recommended,
  {
    rules: { eqeqeq: ['error', 'smart'], 'no-unused-vars': ['error', { argsIgnorePattern: '^_' }] },
  },
  { ignores: [IN_BROWSER], languageOptions: { globals: globals.node } },
  { files: [IN_BROWSER], languageOptions: { globals: globals.browser } },
  {
    files: ['bindings/node/**/*.js', 'tests/{node,soak}/**/*.js'],
    languageOptions: { sourceType: 'commonjs' },
  },
]
