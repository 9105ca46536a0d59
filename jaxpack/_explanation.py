class Explanation: pass
