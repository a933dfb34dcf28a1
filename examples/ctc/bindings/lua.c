/* require("ctc").loss(activations, labels) gives one sequence's loss and gradients. Activations
 * and gradients are tables of steps, each a table of classes. Class 1 is the blank. */
#include <ctc.h>
#include <lauxlib.h>

static double item(lua_State* lua, int table, int index) {
  lua_rawgeti(lua, table, index + 1);
  if (!lua_isnumber(lua, -1)) luaL_error(lua, "a table is too short, or holds no numbers");
  double value = lua_tonumber(lua, -1);
  lua_pop(lua, 1);
  return value;
}

static int loss(lua_State* lua) {
  luaL_checktype(lua, 1, LUA_TTABLE);
  luaL_checktype(lua, 2, LUA_TTABLE);
  lua_rawgeti(lua, 1, 1);
  int steps = lua_objlen(lua, 1), length = lua_objlen(lua, 2), classes = lua_objlen(lua, -1);

  /* Lua frees these, even after an error. */
  float* activations = lua_newuserdata(lua, sizeof(float) * steps * classes);
  float* gradients = lua_newuserdata(lua, sizeof(float) * steps * classes);
  int* labels = lua_newuserdata(lua, sizeof(int) * length);
  for (int t = 0; t < steps; ++t) {
    lua_rawgeti(lua, 1, t + 1);
    luaL_argcheck(lua, lua_istable(lua, -1), 1, "each step must be a table");
    for (int c = 0; c < classes; ++c) activations[t * classes + c] = item(lua, lua_gettop(lua), c);
    lua_pop(lua, 1);
  }
  for (int index = 0; index < length; ++index) labels[index] = (int)item(lua, 2, index) - 1;

  ctc_problem problem = {steps, 1, classes, 0, &steps, &length, labels, 0, NULL};
  size_t bytes;
  float value;
  ctc_status status = ctc_workspace_size(&problem, &bytes);
  if (status == CTC_OK) {
    status = ctc_loss(&problem, activations, &value, gradients, lua_newuserdata(lua, bytes));
  }
  if (status != CTC_OK) return luaL_error(lua, "%s", ctc_describe(status));

  lua_pushnumber(lua, value);
  lua_createtable(lua, steps, 0);
  for (int t = 0; t < steps; ++t) {
    lua_createtable(lua, classes, 0);
    for (int c = 0; c < classes; ++c) {
      lua_pushnumber(lua, gradients[t * classes + c]);
      lua_rawseti(lua, -2, c + 1);
    }
    lua_rawseti(lua, -2, t + 1);
  }
  return 2;
}

int luaopen_ctc(lua_State* lua) {
  lua_newtable(lua);
  lua_pushcfunction(lua, loss);
  lua_setfield(lua, -2, "loss");
  return 1;
}
